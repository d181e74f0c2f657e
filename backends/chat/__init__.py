"""Ollama and other servers with an OpenAI-compatible chat API. Start with backend.py."""
