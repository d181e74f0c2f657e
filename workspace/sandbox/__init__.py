"""Runs commands, confined. Start with commands.py.

grants.py says what a command may reach, and a level (levels.py) has the kernel enforce that.
"""
