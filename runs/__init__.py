"""What a run adds to the plain loop: events, limits, a transcript and a journal.

A run is one saved conversation, of one or more prompts. Start with run.py, which is what a turn
is handed.
"""
