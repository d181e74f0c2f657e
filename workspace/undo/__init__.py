"""Finds out what changed, keeps the old contents, and puts them back.

Start with entries.py, then snapshot.py and restore.py.
"""
