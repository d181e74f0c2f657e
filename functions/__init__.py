"""The tools: one a file, each with its schema."""
