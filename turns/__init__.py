"""Gets one usable reply from a model: retries, corrections and compaction. Start with ask.py."""
