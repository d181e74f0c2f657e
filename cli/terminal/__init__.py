"""What a person sees and types. Start with display.py."""
