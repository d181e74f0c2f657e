"""Small tasks for a model, each with a check that it never sees and a known solution.

A check is Python code. It runs in the finished workspace, with the model's answer in `answer`.
"""

from dataclasses import dataclass, field

from benchmarks.measuring import PROJECT

Files = dict[str, str]


@dataclass
class Task:
    name: str
    prompt: str
    files: Files
    check: str
    solved_files: Files = field(default_factory=dict)
    solved_answer: str = "Done."
    tools: str = "full"


def _folder(name: str) -> Files:
    root = PROJECT / name
    paths = (path for path in root.rglob("*") if path.suffix in (".py", ".txt", ".md"))
    return {path.relative_to(root).as_posix(): path.read_text(encoding="utf-8") for path in paths}


def _question(
    name: str, prompt: str, files: Files, pattern: str, answer: str, tools: str = "full"
) -> Task:
    check = f"import re; assert re.search({pattern!r}, answer, re.I)"
    return Task(name, prompt, files, check, solved_answer=answer, tools=tools)


def _repair(
    name: str, prompt: str, files: Files, path: str, bad: str, good: str, check: str
) -> Task:
    """`files` hold the right code, with `good` in it; the task starts with `bad` in its place."""
    broken = files | {path: files[path].replace(good, bad)}
    return Task(name, prompt, broken, check, {path: files[path]})


CALCULATOR, RUNBOOKS = _folder("calculator"), _folder("runbooks")
CORE = "pkg/calculator.py"
EVALUATE = "from pkg.calculator import Calculator; e = Calculator().evaluate\n"
WITH_MODULO = (
    CALCULATOR[CORE]
    .replace('"/": operator.truediv,', '"/": operator.truediv, "%": operator.mod,')
    .replace('"/": 2}', '"/": 2, "%": 2}')
)
LONG = "".join(
    f'def rate_{n}(amount):\n    """The charge in zone {n}."""\n    return amount * {n} + 1\n\n\n'
    for n in range(500)
)
SHOP = {
    "prices.py": "def calc(price):\n    return round(price * 1.2, 2)\n",
    "cart.py": "from prices import calc\n\n\ndef total(prices):\n    return sum(map(calc, prices))\n",
    "report.py": "import prices\n\n\ndef line(price):\n    return f'{prices.calc(price):.2f}'\n",
}
STATS = "def mean(values):\n    return sum(values) / len(values)\n"
CRLF = "def area(width, height):\r\n    return width * height\r\n"
LEGACY = "# coding: latin-1\nGREETING = 'ol\xe1'\nLIMIT = 20\n"

TASKS = [
    _question(
        "run",
        "Run main.py with the argument '1234 * 5678 - 9'",
        CALCULATOR,
        "7,?006,?643",
        "7006643",
        "classic",
    ),
    _question(
        "list",
        "List the files in the pkg directory",
        CALCULATOR,
        r"render\.py",
        "calculator.py, render.py",
        "classic",
    ),
    _question(
        "count-tests",
        "Run tests.py. How many tests ran?",
        CALCULATOR,
        r"\b(9|nine)\b",
        "9",
        "classic",
    ),
    _question(
        "explain",
        "Read pkg/render.py. Which function of the standard library builds the output?",
        CALCULATOR,
        r"\bdumps\b",
        "json.dumps",
        "classic",
    ),
    _question(
        "find",
        "Which file defines the function line?",
        SHOP,
        r"\A(?!.*cart).*report\.py",
        "report.py",
    ),
    _question(
        "last-page",
        "What is the last line of log.txt?",
        {"log.txt": "all is well\n" * 1500 + "halted: E4471\n"},
        "E4471",
        "halted: E4471",
    ),
    _repair(
        "precedence",
        "3 + 7 * 2 gives 20. Find and fix the bug.",
        CALCULATOR,
        CORE,
        '"+": 3',
        '"+": 1',
        EVALUATE + "assert (e('3 + 7 * 2'), e('2 * 3 + 1'), e('5 - 2 + 1')) == (17, 7, 4)",
    ),
    _repair(
        "operands",
        "tests.py fails. Fix the code, not the tests.",
        CALCULATOR,
        CORE,
        "left, right = ",
        "right, left = ",
        EVALUATE + "assert (e('9 - 2'), e('8 / 2')) == (7, 4)",
    ),
    _repair(
        "import",
        "main.py crashes. Fix it.",
        CALCULATOR,
        "pkg/render.py",
        "",
        "import json\n",
        "from pkg.render import format_json_output as f; assert '2' in f('x', 2.0)",
    ),
    _repair(
        "off-by-one",
        "mean([2, 4]) in stats.py should be 3. Fix it.",
        {"stats.py": STATS},
        "stats.py",
        "(len(values) + 1)",
        "len(values)",
        "from stats import mean; assert (mean([2, 4]), mean([5])) == (3, 5)",
    ),
    _repair(
        "syntax",
        "stats.py has a syntax error. Fix it.",
        {"stats.py": STATS},
        "stats.py",
        "(values)\n    return",
        "(values):\n    return",
        "from stats import mean; assert mean([1, 3]) == 2",
    ),
    _repair(
        "long-file",
        "In rates.py, make rate_417 add 1 like the others. Change nothing else.",
        {"rates.py": LONG},
        "rates.py",
        "* 417 + 9",
        "* 417 + 1",
        "import rates; assert all(getattr(rates, f'rate_{n}')(2) == 2 * n + 1 for n in range(500))",
    ),
    _repair(
        "crlf",
        "area in shapes.py should multiply, not add. Fix it.",
        {"shapes.py": CRLF},
        "shapes.py",
        "width + height",
        "width * height",
        "from shapes import area; data = open('shapes.py', 'rb').read()\nassert area(3, 4) == 12 and data.count(b'\\n') == data.count(b'\\r\\n') > 0",
    ),
    _repair(
        "latin-1",
        "In settings.py, change LIMIT from 10 to 20.",
        {"settings.py": LEGACY},
        "settings.py",
        "= 10",
        "= 20",
        "import settings; assert (settings.LIMIT, settings.GREETING) == (20, 'ol\\xe1')",
    ),
    Task(
        "new-file",
        "Create hello.py, which prints Hello, world",
        {"README.md": "Greetings.\n"},
        "import subprocess, sys\nassert b'Hello, world' in subprocess.check_output([sys.executable, 'hello.py'])",
        {"hello.py": "print('Hello, world')\n"},
    ),
    Task(
        "new-function",
        "Add median(values) to stats.py, and keep mean.",
        {"stats.py": STATS},
        "from stats import mean, median\nassert (median([3, 1, 2]), median([4, 1, 2, 3]), mean([1, 3])) == (2, 2.5, 2)",
        {"stats.py": STATS + "\n\nfrom statistics import median\n"},
    ),
    Task(
        "operator",
        "Add the % operator, with the precedence of *, and a test for it in tests.py.",
        CALCULATOR,
        EVALUATE
        + "import subprocess, sys\nassert (e('7 % 4'), e('1 + 7 % 4'), e('2 * 7 % 4')) == (3, 4, 2)\n"
        "assert ' % ' in open('tests.py').read()\nsubprocess.check_call([sys.executable, 'tests.py'])",
        {CORE: WITH_MODULO, "tests.py": CALCULATOR["tests.py"].replace('"3 + 5"', '"3 + 5 % 9"')},
    ),
    Task(
        "rename",
        "Rename the function calc to with_tax in every file.",
        SHOP,
        "import cart, prices, report\nassert not hasattr(prices, 'calc')\nassert (prices.with_tax(10), cart.total([10]), report.line(10)) == (12, 12, '12.00')",
        {name: text.replace("calc", "with_tax") for name, text in SHOP.items()},
    ),
    _question(
        "runbook-step",
        "Read the SSH runbook. Which command is its first step?",
        RUNBOOKS,
        "systemctl status ssh",
        "systemctl status ssh",
        "ops",
    ),
    _question(
        "runbook-search",
        "Search the runbooks for NotReady. Which service should I check?",
        RUNBOOKS,
        "kubelet",
        "kubelet",
        "ops",
    ),
]
