"""Finds out what a prompt changed, keeps the old contents, and puts them back.

One rule holds throughout: undo keeps whatever it removes or overwrites, so that redo can bring it
back. What is kept lies in runs/saved/.

To record     recorder.py is told of each write and command. watcher.py compares the snapshots
              (snapshot.py) around a command, and recovery.py does so after a kill.
To take back  changes.py offers diff, undo and redo, and rewind.py adds the conversation.
              reversal.py makes a plan (plan.py), saves it, and carries it out (restore.py).
To show       describe.py words changes as diffs.
To free room  forgetting.py deletes runs, and ceiling.py keeps them under a limit.

git/ does the same for commits, branches, the index and the stash.
"""
