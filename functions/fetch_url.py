import contextlib
import io
from functools import partial

from google.genai import types

from functions.downloading import Reply, download
from functions.tool import Effect, tool
from runs.run import Run
from runs.tool_result import ToolResult
from workspace.errors import ToolError
from workspace.files.documents import PDF_START, page_as_markdown, pdf_text
from workspace.files.pages import Opened, page_size, read_lines
from workspace.files.text import BinaryFile, Encoding, decode, normalise

FETCH_SECONDS = 30
MAX_ERROR_PAGE_CHARS = 500

schema_fetch_url = types.FunctionDeclaration(
    name="fetch_url",
    description="Get a web page's main text.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "url": types.Schema(type=types.Type.STRING),
            "start_line": types.Schema(type=types.Type.INTEGER),
            "offset": types.Schema(type=types.Type.INTEGER),
        },
        required=["url"],
    ),
)


@tool(schema_fetch_url, Effect.READS, "read")
def fetch_url(
    working_directory: str, url: str, start_line: int = 1, offset: int = 0, *, run: Run
) -> ToolResult:
    url = url.strip()
    known_url, text = run.seen.web_page
    if url != known_url or (start_line <= 1 and not offset):  # later pages are of the same text
        text = _fetch(url, run)
        run.seen.web_page = (url, text)
    source = Opened(io.StringIO(text), Encoding())
    page = read_lines(source, start_line, offset, None, run.masker, page_size(run.window.limit))
    shown = page.shown.removesuffix("\n")
    return ToolResult(f"{shown}\n{page.footer}", summary=page.summary)


def _fetch(url: str, run: Run) -> str:
    reply = download(
        url,
        connect=partial(run.scripts.connect, gate=run.gate),  # the commands' rules and question
        seconds=run.budget.allow(FETCH_SECONDS),
        watch=partial(run.gate.watch, lambda masker: ""),
    )
    if not 200 <= reply.status < 300:
        detail = ""
        with contextlib.suppress(ToolError):
            detail = run.masker.mask_window(_text_of(reply), 0, MAX_ERROR_PAGE_CHARS)[0]
        raise ToolError(f"{reply.url} answered with status {reply.status}\n{detail}".rstrip())
    text = _text_of(reply) or "[The reply is empty]"
    return text if reply.url == url else f"[Redirected to {reply.url}]\n{text}"


def _text_of(reply: Reply) -> str:
    if reply.body.startswith(PDF_START):
        return pdf_text(reply.body)
    try:
        text = reply.body.decode(reply.headers.get_content_charset() or "")
    except (LookupError, ValueError):  # the server names no encoding, or a wrong one
        try:
            text = decode(reply.body)[0]
        except BinaryFile:
            text = "\0"
    if "\0" in text:
        raise ToolError(f"{reply.url} is binary, and no text. Download it with a command")
    if text and "html" in reply.headers.get_content_type():
        return page_as_markdown(text.encode(errors="replace"), reply.url)
    return normalise(text).removeprefix("\ufeff")
