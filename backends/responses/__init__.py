"""OpenAI's Responses API. Start with api.py."""
