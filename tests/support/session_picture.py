"""Draws docs/session.svg from a real conversation with a scripted model. Run it with `uv run`."""

import html
import itertools
import os
import re
import tempfile
from pathlib import Path

import pyte
from fake_gemini import KEY, FakeGemini
from fake_server import call, edit
from helpers import PROJECT, command, commit, put, sh
from pseudo_terminal import Terminal

DARK = {
    "background": "#161b22", "default": "#d6dde5", "dim": "#8b949e", "red": "#ff7b72",
    "green": "#56d364", "magenta": "#d2a8ff", "cyan": "#56d4dd",
}  # fmt: skip
CELL_WIDTH, ROW_HEIGHT, MARGIN = 7.83, 17, 16
SHOP = {
    "cart.py": "def total(cents, discount=0):\n    return int(sum(cents) * (1 - discount))\n",
    "test_cart.py": "from cart import total\n\ndef test_sum():\n    assert total([100, 200]) == 300\n",
    ".gitignore": ".*_cache\n",
}


def picture(output, columns, palette=DARK):
    screen = pyte.Screen(columns, 300)
    # pyte does not know dim text, so italics stand for it.
    pyte.ByteStream(screen).feed(re.sub(rb"\x1b\[2m", b"\x1b[3m", output))
    rows = len("\n".join(screen.display).rstrip().split("\n"))
    width, height = round(columns * CELL_WIDTH + 2 * MARGIN), rows * ROW_HEIGHT + 2 * MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="13">',
        f'<rect width="{width}" height="{height}" rx="8" fill="{palette["background"]}"/>',
    ]
    for y in range(rows):
        cells, x = (screen.buffer[y][x] for x in range(columns)), 0
        for (colour, bold), run in itertools.groupby(cells, _look):
            text = "".join(cell.data for cell in run)
            if text.strip():
                left = MARGIN + (x + len(text) - len(text.lstrip())) * CELL_WIDTH
                weight = ' font-weight="bold"' if bold else ""
                lines.append(
                    f'<text xml:space="preserve" x="{left:.1f}" y="{MARGIN + 12 + y * ROW_HEIGHT}" '
                    f'fill="{palette.get(colour, palette["default"])}"{weight}>{html.escape(text.strip())}</text>'
                )
            x += len(text)
    return "\n".join([*lines, "</svg>\n"])


def _look(cell):
    return "dim" if cell.italics else cell.fg, cell.bold


def converse(home):
    shop = home / "shop"
    put(home, {".gitconfig": "[user]\nname = You\nemail = you@example.com\n"})
    commit(shop, SHOP)
    gemini = FakeGemini()
    gemini.play(
        call("search_files", pattern="def total"),
        edit("cart.py", "int(", "round("),
        edit(
            "test_cart.py",
            "== 300\n",
            "== 300\n\ndef test_discount():\n    assert total([995], 0.15) == 846\n",
        ),
        "`total` cut off the fraction of a cent. It now rounds.",
        sh("git commit -qam 'Round totals'"),
        "Committed.",
    )
    os.environ.update(HOME=str(home), GEMINI_API_KEY=KEY, GOOGLE_GEMINI_BASE_URL=gemini.url)
    os.environ["CORRAL_MODEL"] = "a-scripted-model"
    os.chdir(shop)
    terminal = Terminal(command("--check", "pytest -q", "--tests", "prove"), columns=100)
    terminal.say("totals are a cent off with a discount\r")
    terminal.say("commit that\r")
    terminal.answer("[y", "y\r")
    terminal.say("")
    terminal.close()
    return terminal.raw.replace(bytes(home), b"~")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        output = b'$ corral --check "pytest -q" --tests prove\r\n' + converse(Path(folder))
    (PROJECT / "docs/session.svg").write_text(picture(output, 100), encoding="utf-8")
