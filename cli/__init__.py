"""The command line: flags, keys, output, and the commands that need no model."""
