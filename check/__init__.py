"""--check and --verify: a change is done only when its checks pass. Start with judging.py.

A pass must be earned. verdict.py and proof.py decide that from the runner's own list of tests
(reports.py), in runs (running.py) on copies where some changes are put back (old_tests.py).
checker.py applies this to a model's answer, and git_base.py to the changes since a revision.
"""
