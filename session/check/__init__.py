"""--check: a task is done only when a command passes. Start with checker.py.

A pass must also hold on the tests as they were. old_tests.py works out what those are, and
workspace_copy.py shows them to the command without touching the workspace.
"""
