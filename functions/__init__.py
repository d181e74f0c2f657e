"""The tools: one a file, each with its schema. Start with get_file_content.py.

tool.py holds what they share, and tool_sets.py says which set offers which.
"""
