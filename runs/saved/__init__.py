"""What is stored of a run, and how it is read back. docs/format.md describes the files.

state_folder.py says where a workspace's runs lie, and store.py keeps the contents of files.
journal.py writes a run's records. loading.py reads them, through migrate.py, which alone knows
older formats. They add up to a conversation (messages.py) and to each prompt's changes
(entries.py, effects.py).

Nothing here changes the workspace, or loads the SDK.
"""
