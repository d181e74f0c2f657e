"""What a run adds to the plain loop: events, limits, a transcript and a journal.

Three objects hold the state, one for each lifetime. Start with them:

    run.py            a saved run, of one or more prompts. A tool is handed this
    conversation.py   one context window
    task.py           one prompt
"""
