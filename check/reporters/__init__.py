"""Runs inside the check, and writes which tests ran to the folder $CORRAL_REPORTS.

python_hook.py is loaded by each Python, and wrapper.sh stands before other runners on PATH.
In the workspace they only listen. On a copy that is thrown away, $CORRAL_LISTING is set: there
they may add flags that make a runner name every test, and go on after a failure.
"""
