"""A project's set-up: corral.toml, Claude Code's settings and .geminiignore. See docs/team.md.

discovery.py turns the files into entries, trust.py decides which of them hold, and in_force.py
turns those into settings.
"""
