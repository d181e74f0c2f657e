"""What is settled before a session opens: its folders, its keys and its model."""
