"""Ollama's own API. Start with api.py."""
