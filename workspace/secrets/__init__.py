"""Keeps secrets from the model: protected.py knows secret files, and masking.py secret text."""
