"""Asks the person a question. Only what is typed after it is shown can answer it."""

import re
import sys
import textwrap

from cli.terminal.keyboard import Keyboard
from cli.terminal.styles import paint, size_of
from runs.asking import Decision, Question
from runs.printing import harmless, write_raw


def ask(question: Question, keyboard: Keyboard) -> Decision:
    always = ("a", "always") if question.offers_always else ()
    covers = f"for {harmless(question.always_for)}" if question.always_for else "in this run"
    choices = f"[y]es, [n]o, [a]lways {covers}" if always else "[y]es, [n]o"
    if question.offers_keeping:
        choices += "; for this project: [k]eep open, ne[v]er"
    while True:
        line = answer_to(question.text, f" {choices}: ", keyboard)
        word, reason = [*re.split(r"[\s,]+", line.strip(), maxsplit=1), ""][:2]
        if word.lower() in ("y", "yes", *always) and not reason:
            return Decision(True, always=word.lower() in always)
        if question.offers_keeping and line.strip().lower() in ("k", "keep", "v", "never"):
            return Decision(word.lower() in ("k", "keep"), is_kept=True)
        if not line or word.lower() in ("n", "no"):
            if line and not reason and question.takes_reason:
                reason = answer_to("Why not?", " (for the model; Enter to skip): ", keyboard)
            return Decision(False, reason=reason.strip())
        write_raw("Answer this question first. Esc is a no.\n", sys.stderr)


def ask_of_plan(keyboard: Keyboard) -> Decision:
    """A no with a reason asks for another plan. So does any text but a plain yes or no."""
    while line := answer_to("Go ahead with this plan?", " [y]es, [c]hange it, [n]o: ", keyboard):
        wish = line.strip()
        if wish.lower() in ("y", "yes", "g", "go", "go ahead"):
            return Decision(True)
        if wish.lower() in ("n", "no", "s", "stop"):
            break
        if wish.lower() in ("c", "change", "change it"):
            wish = answer_to("What should change?", " ", keyboard).strip()
        if wish:
            return Decision(False, reason=re.sub(r"(?i)^[cn]\s+", "", wish))
    return Decision(False)


def answer_to(text: str, hint: str, keyboard: Keyboard) -> str:
    line = ""
    with keyboard.for_question() as is_mid_line:
        write_raw(_laid_out(text, hint), sys.stderr)
        try:
            line = keyboard.read_answer()
            # It may be the end of that line, as in "toda" and "y". Only a whole word is sure.
            if is_mid_line and line and line.strip().lower() not in ("yes", "no", "always"):
                keyboard.typed += line.rstrip("\n")
                write_raw("That went to the line that you were typing.\n", sys.stderr)
                write_raw(_laid_out(text, hint), sys.stderr)
                line = keyboard.read_answer()
        finally:
            if not line.endswith("\n"):  # Ctrl-C, Ctrl-D or Esc
                write_raw("\n", sys.stderr)
    return line


def _laid_out(text: str, hint: str) -> str:
    """Wrapped at spaces. The hint stays whole, with room behind it for the answer."""
    width = size_of(sys.stderr).columns - 1
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    rows = []
    for line in harmless(text).split("\n"):
        wrapper.subsequent_indent = "    " if line.startswith(" ") else ""  # an item of a list
        rows += wrapper.wrap(line) or [""]
    fits = len(f"{rows[-1]}{hint}yes") <= width
    return paint("\n".join(rows), "bold", sys.stderr) + (hint if fits else f"\n{hint.lstrip()}")
