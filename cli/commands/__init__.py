"""The commands that need no model: --doctor, --demo, --replay, and those on saved runs."""
