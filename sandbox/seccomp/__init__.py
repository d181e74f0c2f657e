"""Has the Linux kernel stop a command at chosen system calls, and show them to the supervisor.

observing.py chooses the calls, filters.py tells the kernel, and attempt_log.py holds the result.
In the supervisor, listener.py receives each call, observer.py reads what it asks for, and
attempt_writer.py notes it if the policy denies it. write_reporter.py tells Corral of each change.
interruptions.py undoes a side effect of the stop. The manual page is seccomp_unotify(2).
"""
