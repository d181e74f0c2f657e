"""The text of a PDF or a web page.

A library reads it in a process of its own, as a document can be built to take hours or to crash it.
"""

import functools
import os
import subprocess
import sys
from pathlib import Path

from workspace.errors import ToolError
from workspace.files import converter
from workspace.files.text import normalise, start_of

MAX_PDF_BYTES = 50 * 2**20
MAX_DOCUMENT_CHARS = 10_000_000
CONVERSION_SECONDS = 20
PDF_START = b"%PDF-"
# Read at start-up. If Corral lies in the workspace, a command could change that file later.
_CONVERTER = Path(converter.__file__).read_text(encoding="utf-8")
_VARIABLES = ("HOME", "APPDATA", "SYSTEMROOT", "PYTHONPATH")  # with which Python finds packages


def is_pdf(path: Path | str) -> bool:
    start = start_of(path, 1024) or b""
    is_named_so = str(path).lower().endswith(".pdf")
    return start.startswith(PDF_START) or (is_named_so and PDF_START in start)


def read_pdf(path: Path | str) -> str:
    if os.path.getsize(path) > MAX_PDF_BYTES:
        raise ToolError(f"The PDF is over {MAX_PDF_BYTES >> 20} MiB. Split it with a command")
    return pdf_text(start_of(path, MAX_PDF_BYTES) or b"")


@functools.lru_cache(maxsize=1)  # a long one is read in several calls
def pdf_text(data: bytes) -> str:
    return _converted("PDF", data)


def page_as_markdown(html: bytes, url: str) -> str:
    return _converted("page", html, url)


def _converted(kind: str, data: bytes, url: str = "") -> str:
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", _CONVERTER, kind, str(MAX_DOCUMENT_CHARS), url],
            input=data,
            capture_output=True,
            timeout=CONVERSION_SECONDS,
            cwd=os.sep,
            env={name: os.environ[name] for name in _VARIABLES if name in os.environ},
        )
    except subprocess.TimeoutExpired:
        raise ToolError(
            f"The {kind} cannot be read: that takes over {CONVERSION_SECONDS} seconds"
        ) from None
    text = done.stdout.decode(errors="replace")
    if done.returncode == converter.REFUSED:
        raise ToolError(f"The {kind} cannot be read: {text}")
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ToolError(f"The {kind} cannot be read: {cause or 'the library crashed on it'}")
    return normalise(text).replace("\x02", "-")  # how PDFium gives a hyphen at a line's end
