"""Lets commands use git without touching the user's repository. docs/git.md describes it.

state.py says what may change in a repository. From there:

    views.py, view.py   give a command its private copy; vetting.py checks what it did there
    records.py          saves that as steps, one for each command
    merging.py          works out what steps come to, where the person has worked too
    applying.py         brings them into the real repository, and reversing.py takes them back
    runner.py           runs git for all of these; reading.py and updating.py say what to ask it
"""
