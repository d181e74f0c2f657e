"""What an editor sees: Corral as an agent of the Agent Client Protocol. Start with serving.py.

The protocol runs on an event loop, and each conversation on a thread of its own (worker.py).
updates.py words a run's events for the editor, and editor.py carries them over to the loop.

This folder needs the extra `acp`, so nothing imports it but --acp.
"""
