"""--check: a task is done only when a command passes. Start with checker.py.

A pass must be earned. verdict.py decides that, from runs of the check (running.py) on copies of
the workspace (workspace_copy.py) in which some changes are put back (old_tests.py).
"""
