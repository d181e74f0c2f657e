"""The failure that ends a run."""

_EXIT_CODES = {"answered": 0, "ok": 0, "usage": 2, "interrupted": 130, "terminated": 130}


class Stop(Exception):
    """`status` is the reason for programs (docs/programs.md); the message is the one for people."""

    def __init__(self, message: str, status: str = "error", partial_answer: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.partial_answer = partial_answer


def exit_code(status: str) -> int:
    return _EXIT_CODES.get(status, 1)
