"""Lets commands use git without touching the user's repository. docs/git.md describes it.

Start with state.py, which says what may change in a repository, then view.py and views.py.
"""
