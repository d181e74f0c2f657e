"""Keeps secrets from the model: protected.py knows secret files, and masking.py secret text.

masking.py finds secrets by their shape (shapes.py) and by their variable's name (variables.py).
"""
