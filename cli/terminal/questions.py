"""Asks the person a question. Only what is typed after it is shown can answer it."""

import sys

from cli.terminal.keyboard import Keyboard
from cli.terminal.styles import paint
from runs.asking import Decision, Question
from runs.printing import write_raw


def ask(question: Question, keyboard: Keyboard) -> Decision:
    always = ("a", "always") if question.offers_always else ()
    choices = "[y]es, [n]o, [a]lways in this run" if always else "[y]es, [n]o"
    while True:
        line = _answer_to(question.text, f" {choices}: ", keyboard)
        word, _, reason = line.strip().replace(",", " ", 1).partition(" ")
        if word.lower() in ("y", "yes", *always) and not reason:
            return Decision(True, always=word.lower() in always)
        if not line or word.lower() in ("n", "no"):
            if line and not reason and question.takes_reason:
                reason = _answer_to("Why not?", " (for the model; Enter to skip): ", keyboard)
            return Decision(False, reason=reason.strip())


def _answer_to(text: str, hint: str, keyboard: Keyboard) -> str:
    keyboard.set_aside()
    line = ""
    with keyboard.unmuted():
        write_raw(paint(text, "bold", sys.stderr) + hint, sys.stderr)
        try:
            line = keyboard.read_line()
        finally:
            if not line.endswith("\n"):  # Ctrl-C or Ctrl-D
                write_raw("\n", sys.stderr)
    return line
