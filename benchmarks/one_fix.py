"""One fix of a function in a 2,000-line file, and each agent's cheapest sound way to make it."""

import json

from benchmarks.scripted_server import Step

FILE = "ledger.py"
FUNCTION = "total_137"
WRONG = "amount - fee_137"
RIGHT = "amount + fee_137"
PROMPT = f"In {FILE}, {FUNCTION} takes the fee off where it should add it. Fix it."
SOURCE = "".join(
    f'''def total_{n}(orders, fee_{n}):
    """What account {n} owes."""
    amount = 0
    for order in orders:
        if order.account == {n} and not order.cancelled:
            amount += order.price * order.count
    amount = round(amount, 2)
    return amount + fee_{n}


'''
    for n in range(200)
).replace(RIGHT, WRONG)

_GREP = f"grep -nA7 'def {FUNCTION}' {FILE}"
_SED = f"sed -i 's/{WRONG}/{RIGHT}/' {FILE}"


def _codex(line: str) -> Step:
    call = f"tools.exec_command({{cmd:{json.dumps(line)}}})"
    return ("exec", {"input": f"text((await {call}).output);"})


# Each agent has a step that shows the function, and one that changes it.
STEPS: dict[str, tuple[Step, Step]] = {
    "Corral": (
        ("search_files", {"pattern": f"def {FUNCTION}", "context": 7}),
        ("edit_file", {"file_path": FILE, "old_text": WRONG, "new_text": RIGHT}),
    ),
    "Codex": (_codex(_GREP), _codex(_SED)),
    "pi": (
        ("bash", {"command": _GREP}),
        ("edit", {"path": FILE, "edits": [{"oldText": WRONG, "newText": RIGHT}]}),
    ),
    "Gemini CLI": (
        ("run_shell_command", {"command": _GREP}),
        (
            "replace",
            {"file_path": FILE, "instruction": "Add.", "old_string": WRONG, "new_string": RIGHT},
        ),
    ),
    "mini-swe-agent": (("bash", {"command": _GREP}), ("bash", {"command": _SED})),
}
