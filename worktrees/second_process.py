"""Runs a function in another process. A thread would wait for Python's lock after every call."""

import contextlib
import importlib
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from workspace.user_folders import PROGRAM_FOLDER

_START = f"import sys; sys.path.insert(0, sys.argv[1]); from {__name__} import serve; serve()"
_POLL_SECONDS = 0.5


@contextlib.contextmanager
def in_second_process(
    function: Callable[..., object], arguments: list[Any], while_waiting: Callable[[], None]
) -> Iterator[Callable[[], Any]]:
    """Yields the function that waits for the result. Arguments and result must fit JSON."""
    words = [sys.executable, "-I", "-c", _START, str(PROGRAM_FOLDER)]
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process:
        replies: list[bytes] = []

        def exchange() -> None:
            assert process.stdin and process.stdout
            request = [function.__module__, function.__name__, arguments]
            with contextlib.suppress(OSError):  # it was killed, which wait() says
                process.stdin.write(json.dumps(request).encode() + b"\n")
                process.stdin.flush()
                replies.extend(process.stdout)

        def wait() -> Any:
            while thread.is_alive():
                thread.join(_POLL_SECONDS)
                while_waiting()
            reply = json.loads(replies[0]) if replies else {"error": [0, "its helper has ended"]}
            if "error" in reply:
                raise OSError(*reply["error"])
            return reply["result"]

        thread = threading.Thread(target=exchange)
        thread.start()
        try:
            yield wait
        finally:
            process.kill()
            thread.join()


def serve() -> None:
    module, name, arguments = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_end_with_corral, daemon=True).start()
    try:
        reply = {"result": getattr(importlib.import_module(module), name)(*arguments)}
    except OSError as error:
        reply = {"error": [error.errno, error.strerror, error.filename]}
    print(json.dumps(reply), flush=True)
    os._exit(0)


def _end_with_corral() -> None:
    os.read(0, 1)
    os._exit(1)
