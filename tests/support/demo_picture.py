"""Draws docs/demo.svg from a real run of the demo: uv run python tests/support/demo_picture.py"""

import html
import itertools
import re

import pyte
from helpers import PROJECT, command
from pseudo_terminal import Terminal

DARK = {
    "background": "#161b22", "default": "#d6dde5", "dim": "#8b949e", "red": "#ff7b72",
    "green": "#56d364", "magenta": "#d2a8ff", "cyan": "#56d4dd",
}  # fmt: skip
CELL_WIDTH, ROW_HEIGHT, MARGIN = 7.83, 17, 16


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


if __name__ == "__main__":
    terminal = Terminal(command("--demo"), columns=100)
    assert terminal.wait() == 0, terminal.text
    terminal.close()
    svg = picture(b"$ uv run main.py --demo\r\n" + terminal.raw, 100)
    (PROJECT / "docs/demo.svg").write_text(svg, encoding="utf-8")
