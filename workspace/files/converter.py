"""A program that turns a PDF or a web page into text. documents.py starts it.

Usage: KIND MOST_CHARS URL, with the document on stdin. It imports nothing of Corral's.
"""

import contextlib
import sys
from urllib.parse import urljoin

MEMORY_BYTES = 2 * 2**30
REFUSED = 3  # the exit code when the output is a reason, and not the text
_NO_TEXT = "title, script, style, template, svg"
_MENUS = "nav, [role=navigation], [role=search]"
_AROUND_THE_TEXT = f"{_MENUS}, body > header, body > footer, [role=banner], [role=contentinfo]"
_HEADINGS = ["h1", "h2", "h3", "h4", "h5", "h6"]


def pdf_text(data: bytes, most_chars: int) -> str:
    import pypdfium2  # type: ignore[import-untyped]

    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        is_locked = "password" in str(error).lower()
        raise ValueError("it needs a password" if is_locked else "it is damaged") from None
    pages = []
    length = 0
    for page in document:
        with contextlib.closing(page):
            pages.append(page.get_textpage().get_text_bounded().strip())
        length += len(pages[-1])
        if length > most_chars:
            raise ValueError(f"it holds over {most_chars:,} characters")
    if not length:
        raise ValueError("it holds no text, as with a scan. Turn its pages into images to see them")
    return "".join(
        f"[Page {number} of {len(pages)}]\n{text or '[No text]'}\n"
        for number, text in enumerate(pages, 1)
    )


def page_text(data: bytes, url: str) -> str:
    """It goes by the page's own markup. Libraries that guess the main text drop code examples."""
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(data.decode(), "html.parser")
    for element in page.select(_NO_TEXT):
        element.extract()
    main_parts = [part for part in page.select("main, [role=main]") if part.get_text(strip=True)]
    content = main_parts[0] if len(main_parts) == 1 else page
    for element in content.select(_AROUND_THE_TEXT if content is page else _MENUS):
        element.extract()
    for link in content.select("a[href]"):
        target = str(link["href"])
        if not any(map(str.isalnum, link.get_text())) and "#" in target:
            link.extract()  # a heading's sign, such as a pilcrow
        elif target.startswith(("#", "javascript:", "data:")) or link.find_parent(_HEADINGS):
            link.unwrap()
        else:
            with contextlib.suppress(ValueError):
                link.attrs = {"href": urljoin(url, target)}
    for image in content.select("img"):
        image.replace_with(f"[Image: {image['alt']}]" if image.get("alt") else "")
    converter = MarkdownConverter(
        heading_style="atx", bullets="-", escape_asterisks=False, escape_underscores=False
    )
    text = converter.convert_soup(content).strip()
    if not text:
        raise ValueError("it holds no text. It may need JavaScript, which is not run")
    return str(text)


def main() -> int:
    if sys.platform == "linux":
        import resource

        with contextlib.suppress(ValueError):  # the limit is lower already
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    kind, most_chars, url = sys.argv[1:]
    data = sys.stdin.buffer.read()
    try:
        text = pdf_text(data, int(most_chars)) if kind == "PDF" else page_text(data, url)
    except ValueError as reason:
        sys.stdout.buffer.write(str(reason).encode(errors="replace"))
        return REFUSED
    sys.stdout.buffer.write(text.encode(errors="replace"))
    return 0


if __name__ == "__main__":
    sys.exit(main())
