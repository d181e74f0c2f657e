"""Private copies of a project, for --worktree, --merge and --discard. See docs/worktrees.md.

    entering.py     finds or makes the copy for a session
    making.py       makes a copy, with the help of folder_kinds.py, sources.py, bulk.py,
                    trees.py, own_git.py, portable.py, second_process.py and first_refresh.py
    record.py       what is kept about a copy; base.py holds the files as they were at its start
    three_way.py    works out what two sides' changes come to; text_merge.py does that in a file
    commits.py      the same for commits, branches, tags and stashes
    transfer.py     writes the result to one side, as a saved run that can be undone
    merge.py        --merge, with merged_check.py; catching_up.py is its other direction
    upkeep.py       what a copy still holds, and its removal

workspace/copies.py says where copies lie, and sandbox/in_copy.py how commands see one.
"""
