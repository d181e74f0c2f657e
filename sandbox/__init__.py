"""Runs commands, confined. Start with commands.py.

allowed_paths.py works out a command's Policy (policy.py): what it may read, write and reach.
A Sandbox (interface.py) has the system enforce that. The kinds are bubblewrap/, landlock/,
seatbelt/ and unconfined.py, and choice.py takes the strongest that works.
processes.py runs the command, and jobs.py keeps what outlives its call.
"""
