"""The OpenAI-compatible chat API, and Ollama's own. Start with api.py."""
