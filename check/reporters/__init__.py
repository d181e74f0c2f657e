"""Runs inside the check, and makes its test runners say which tests ran.

python_hook.py is loaded by each Python. wrapper.sh stands before go, cargo, ctest and node on PATH.
Both write to the folder $CORRAL_REPORTS, and run only the tests in $CORRAL_ONLY if that is set.
"""
