"""The state of a run: events, limits, approval, journal, undo and check."""
