"""Finds out what changed, keeps the old contents, and puts them back.

Start with entries.py, then snapshot.py and restore.py. One rule holds throughout: undo keeps
whatever it removes or overwrites, so that it can be brought back.
"""
