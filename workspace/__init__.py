"""All that touches the user's folder. It knows nothing of models.

Start with paths.py, the one path check, and gate.py, which every change passes through.
"""
