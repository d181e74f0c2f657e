"""The lock that a thread holds while it goes through many files.

Two such threads at once would hand Python's global lock back and forth at each file, and take three
times as long as one after the other.
"""

import threading

WALKING = threading.RLock()
