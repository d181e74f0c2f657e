"""Saved runs: the journal, and undo and recovery from it. Start with journal.py.

docs/format.md describes what is stored. Nothing here loads the SDK.
"""
