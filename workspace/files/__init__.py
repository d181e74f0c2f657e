"""Reading and changing one file. Start with pages.py for a read, and writing.py for a write."""
