"""What is settled before a session opens: its settings, its keys and its model."""
