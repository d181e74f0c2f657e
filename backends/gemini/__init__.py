"""Gemini, through the google-genai SDK. Start with backend.py."""
