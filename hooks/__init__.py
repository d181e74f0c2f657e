"""Hooks and permission rules, in Claude Code's format. docs/hooks.md is their manual.

settings_files.py reads them, and dispatch.py says what happens at each event.
"""
