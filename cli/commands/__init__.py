"""The commands that take no prompt: --doctor, --verify, --demo, --replay and --undo's kin."""
