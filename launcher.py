"""Entry of the installed `corral` command, and of the process that client.py starts."""

import os
import sys


def run() -> None:
    # As `python main.py` does, so that our flat module names win over a project's own.
    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
    import main

    sys.exit(main.main())


def end_with_the_caller() -> None:
    """Once nobody reads our events, end as on SIGTERM, which stops commands and saves the run."""
    import select
    import signal
    import threading

    if sys.platform == "win32":  # there, writing the next event fails, and that ends the run
        return

    def wait() -> None:
        pipe = select.poll()
        pipe.register(sys.stdout, select.POLLERR | select.POLLHUP)
        pipe.poll()
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    threading.Thread(target=wait, daemon=True).start()


if __name__ == "__main__":
    end_with_the_caller()
    run()
