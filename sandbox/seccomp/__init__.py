"""Has the Linux kernel stop a command at chosen system calls, and show them to the supervisor.

observing.py chooses the calls, filters.py tells the kernel, and attempts.py holds the result.
In the supervisor, listener.py receives each call, observer.py reads what it asks for, and
recorder.py notes it if the policy denies it. See the manual pages seccomp(2), seccomp_unotify(2).
"""
