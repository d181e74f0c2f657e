"""A session works on the prompts of one run. Start with session.py.

The terminal, --json and an editor all sit on it, and it knows none of them.
"""
