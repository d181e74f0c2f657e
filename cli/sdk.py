"""Loads the SDK, which is most of our start-up time, only when it is needed."""

import atexit
import gc
import importlib
import sys


def load_sdk(for_gemini: bool = False) -> None:
    """It builds thousands of classes that live for ever, so collecting among them is waste."""
    if "google.genai" not in sys.modules:
        gc.disable()
        if for_gemini:
            from backends import certificates

            certificates.start_loading()
        for module in ("google.genai", "agent"):
            importlib.import_module(module)
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)  # nor need the rest be collected just before the process ends
