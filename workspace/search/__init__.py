"""Looking through many files: search, and the outline. Start with search.py."""
