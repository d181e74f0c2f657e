"""The OpenAI-compatible chat API. Start with api.py."""
