"""The models: Gemini, OpenAI-compatible servers and replays, behind one protocol."""
