"""--check: a task is done only when a command passes. Start with check.py."""
