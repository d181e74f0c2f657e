"""Loads the SDK, which is most of our start-up time, only when it is needed."""

import gc
import importlib
import sys


def load_sdk() -> None:
    """It builds thousands of classes that live for ever, so collecting among them is waste."""
    if "google.genai" not in sys.modules:
        gc.disable()
        importlib.import_module("google.genai")
        gc.freeze()
        gc.enable()
