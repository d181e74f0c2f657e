"""The command line. Start with start.py, which leads from the arguments to a session.

flag_table.py lists the flags, settling.py settles them with those of settings_file.py, and
console.py shows the events. dialogue.py takes one prompt after another, and slash_commands.py
holds /undo and its kin; terminal/ and acp/ build on those two.
"""
