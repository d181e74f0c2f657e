"""Anthropic's Messages API. Start with api.py."""
