"""Runs commands, confined. Start with commands.py.

allowed_paths.py gathers what a command may reach, from toolchains.py, home.py and git_access.py.
A level (levels.py) has the kernel enforce that, and proxy.py lets single hosts through.
processes.py runs it, and jobs.py keeps what outlives its call.
"""
