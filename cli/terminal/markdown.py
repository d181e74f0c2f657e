"""Renders a model's Markdown, also while it is still arriving. No word of it is dropped."""

import io
import re
import sys
import time
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from pygments.token import Comment, Generic, Keyword, Number, String  # type: ignore[import-untyped]
from rich import box, markdown
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.syntax import ANSISyntaxTheme, Syntax
from rich.table import Table
from rich.theme import Theme

from cli.terminal.styles import has_colour, size_of, with_known_signs
from cli.terminal.wrapping import prose
from runs.printing import harmless

_SETTLE_SECONDS = 0.1  # between two looks for finished blocks
_PREVIEW_LINE_CHARS = 5000
_LONGEST = 100_000  # characters; rich would take seconds over a longer block
_DEEPEST = 12  # below this, nesting leaves no room for the text
_PADDING = re.compile(r"(?<! ) +((?:\x1b\[[\d;]*m)*)$")
# In the text around and inside an emphasis, with a NUL for each of its two marks.
_IS_NO_EMPHASIS = re.compile(
    r"^[A-Za-z0-9/.\\_)\]=-]\0|\0[/\\]|^.?\0[.]|[/\\]\0|\0(?:[A-Za-z0-9_].?|\.\w)$"
)
_STYLES = {
    **dict.fromkeys(("h1", "h2", "h3", "h4", "h5", "h6", "table.header"), "bold"),
    **dict.fromkeys(("code_block", "block_quote", "link", "list"), "none"),
    **dict.fromkeys(("hr", "table.border"), "dim"),
    "code": "cyan",
    "link_url": "underline",
}
_CODE_COLOURS = {
    Keyword: "magenta", String: "green", Number: "cyan", Comment: "dim",
    Generic.Inserted: "green", Generic.Deleted: "red",
}  # fmt: skip


class Stream:
    """A reply that is arriving. A block is finished once the next one has begun."""

    def __init__(self) -> None:
        self._pending = ""
        self._settled_at = 0.0
        self._preview: tuple[str, list[str]] = ("", [])

    def add(self, text: str) -> list[str]:
        """Returns the lines that will not change any more."""
        self._pending += text
        if time.monotonic() - self._settled_at < _SETTLE_SECONDS:
            return []
        lines = self._pending.split("\n")
        blocks = _parser().disable("inline").parse(harmless("\n".join(lines[:-1])))
        last = max((block.map[0] for block in blocks if block.map and not block.level), default=0)
        self._pending = "\n".join(lines[last:])
        self._settled_at = time.monotonic()
        finished = render("\n".join(lines[:last]))
        return [*finished, ""] if finished else []

    def preview(self) -> list[str]:
        """The unfinished rest, as it looks so far."""
        if (text := self._pending) != self._preview[0]:
            lines = text.split("\n")
            rows = size_of(sys.stdout).lines
            lines = [line[-_PREVIEW_LINE_CHARS:] for line in lines]
            if len(lines) > 2 * rows:  # only the end fits, but the first line may open a fence
                lines = [lines[0], *lines[-2 * rows :]]
            self._preview = text, render("\n".join(lines))
        return self._preview[1]

    def finish(self) -> list[str]:
        text = self._pending
        self._pending = ""
        return render(text)


def render(text: str) -> list[str]:
    if not (text := harmless(text)).strip():
        return []
    if len(text) > _LONGEST:
        return prose(text.strip("\n"))
    is_coloured = has_colour(sys.stdout)
    document = _Markdown("", hyperlinks=False)  # a link's address is shown, never hidden
    document.parsed = _parser().parse(text)
    # Beside a "+" item, a "-" is a sign, as in a diff.
    has_signs = any(block.markup == "+" for block in document.parsed)
    for block in document.parsed:
        _keep_literal(block.children or [], is_coloured)
        if block.type == "list_item_open":
            is_kept = block.info or has_signs
            block.meta["marker"] = block.info + block.markup if is_kept else "•"
    output = io.StringIO()
    console = Console(
        file=output,
        width=size_of(sys.stdout).columns - 1,
        height=25,  # without one, rich ignores the width on a dumb terminal
        color_system="standard" if is_coloured else None,
        theme=Theme({f"markdown.{name}": style for name, style in _STYLES.items()}),
        legacy_windows=False,
        markup=False,
        emoji=False,
        highlight=False,
    )
    console.print(text if _would_lose_text(text, document.parsed, console.width) else document)
    lines = with_known_signs(output.getvalue(), sys.stdout).split("\n")
    return "\n".join(_PADDING.sub(r"\1", line) for line in lines).strip("\n").split("\n")


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return "://" in url  # handlers[0](event) is no link


def _parser() -> MarkdownIt:
    # Each of these would hide text, such as List<T> or a backslash, or spell a control character.
    hiding = ["html_block", "html_inline", "entity", "reference", "image", "autolink", "escape"]
    return _Parser().enable(["strikethrough", "table"]).disable(hiding)


def _keep_literal(tokens: list[Token], is_coloured: bool) -> None:
    """In talk about code, __init__.py and src/**/*.py are not emphasis, and a line break is meant.

    So emphasis must be made of stars, and stand around whole words.
    """
    opened: list[int] = []
    texts = [
        "`" if each.type == "code_inline" else each.content or " " * each.type.endswith("break")
        for each in tokens
    ]
    for place, token in enumerate(tokens):
        if token.type in ("em_open", "strong_open"):
            opened.append(place)
        elif token.type in ("em_close", "strong_close"):
            start = opened.pop()
            before = "".join(texts[:start])[-1:]
            after = "".join(texts[place:])[:2]
            around = f"{before}\0{''.join(texts[start:place])}\0{after}"
            if "_" in token.markup or _IS_NO_EMPHASIS.search(around):
                for each in (tokens[start], token):
                    each.type = "text"
                    each.tag = ""
                    each.content = each.markup
        elif token.type == "softbreak":
            token.type = "hardbreak"
        elif token.type == "code_inline" and not is_coloured:
            token.content = f"`{token.content}`"
        elif token.tag == "s" and not is_coloured:
            token.type = "text"
            token.content = token.markup


def _would_lose_text(text: str, blocks: list[Token], width: int) -> bool:
    lines = text.split("\n")
    for block in blocks:
        if block.level > min(_DEEPEST, width // 5):
            return True
        if block.type == "table_open" and block.map:
            rows = (line.strip().strip("|") for line in lines[slice(*block.map)])
            cells = [len(re.split(r"(?<!\\)\|", row)) for row in rows]
            if max(cells) > cells[0] or cells[0] > width // 6:
                return True
    return False


class _Heading(markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        theme = ANSISyntaxTheme({kind: Style.parse(name) for kind, name in _CODE_COLOURS.items()})
        code = str(self.text).rstrip()
        yield Syntax(code, self.lexer_name, theme=theme, word_wrap=True, padding=(0, 0, 0, 2))


class _Item(markdown.ListItem):
    """It keeps the number that the model wrote. rich would count for itself."""

    marker = ""

    @classmethod
    def create(cls, markdown: markdown.Markdown, token: Token) -> "_Item":
        item = cls()
        item.marker = token.meta["marker"]
        return item


class _List(markdown.ListElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        items = [item for item in self.items if isinstance(item, _Item)]
        width = max(3, *(len(item.marker) + 1 + (len(item.marker) < 3) for item in items))
        narrower = options.update(width=options.max_width - width)
        style = Style(dim=True)
        for item in items:
            lead = f"{item.marker} ".rjust(width)
            for line in console.render_lines(item.elements, narrower) or [[]]:
                yield from (Segment(lead, style), *line, Segment.line())
                lead = " " * width


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.box = box.SIMPLE_HEAD
                table.show_edge = False
                for column in table.columns:
                    column.overflow = "fold"  # rich would cut a long word short
            yield table


class _Markdown(markdown.Markdown):
    elements: ClassVar = markdown.Markdown.elements | {
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "list_item_open": _Item,
        "bullet_list_open": _List,
        "ordered_list_open": _List,
        "table_open": _Table,
    }
