"""Entry of the installed `corral` command, and of the process that client.py starts."""

import os
import sys


def run() -> None:
    # As `python main.py` does, so that our flat module names win over a project's own.
    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
    import main

    sys.exit(main.main())


if __name__ == "__main__":
    run()
