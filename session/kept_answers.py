"""The answers that the person has kept for one project. They lie in its state folder, where no
command can write.
"""

import json
from pathlib import Path

from runs.stop import Stop
from workspace.files.atomic import write_atomically
from workspace.gate import Access


class KeptAnswers:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "answers.json"

    def read(self) -> dict[Access, bool]:
        """For each thing that was asked for, whether it is open."""
        try:
            answers = json.loads(self.path.read_bytes())
            return {Access(*key.split(" ", 1)): value is True for key, value in answers.items()}
        except OSError:  # where the state folder cannot be used, the run says so itself
            return {}
        except (ValueError, AttributeError):
            raise Stop(f"{self.path} is damaged. Delete it, and you are asked again.") from None

    def keep(self, accesses: list[Access], is_open: bool) -> None:
        self._write(self.read() | dict.fromkeys(accesses, is_open))

    def forget(self, accesses: list[Access]) -> None:
        answers = self.read()
        if answers.keys() & set(accesses):
            self._write({each: answers[each] for each in answers if each not in accesses})

    def _write(self, answers: dict[Access, bool]) -> None:
        text = json.dumps({str(access): answers[access] for access in answers}, indent=1)
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        write_atomically(self.path, [text.encode()], 0o600)
