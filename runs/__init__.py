"""What a run adds to the plain loop: events, limits, approval, a journal and a check.

A run is one saved conversation, of one or more prompts. Start with session.py, which works on
them, and run.py, which is what a turn is handed.
"""
