"""fetch_url, against servers of the test's own on loopback."""

import contextlib
import gzip
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from fake_server import call
from helpers import TOKEN, self_signed
from made_up_pdf import pdf

import config
from functions.fetch_url import fetch_url
from runs.asking import Decision
from runs.run import plain_run
from sandbox.commands import Commands
from sandbox.options import CommandOptions

PAGE = """<html><body><nav><a href="/">Home</a><a href="/shop">Shop</a></nav><main><h1>Retries</h1>
<p>Use <code>Retry(total=3)</code> to repeat a request, für immer. See <a href="/pools">pools</a> for more.</p>
<pre><code>def f(x):\n    return x\n</code></pre></main><script>track()</script></body></html>"""


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.asked.append(self.path)
        status, headers, body = self.server.pages[self.path]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(OSError):
            for piece in [body] if isinstance(body, bytes) else body:
                self.wfile.write(piece)


@pytest.fixture
def serve():
    servers = []

    def start(body=b"hello", status=200, tls=None, **headers):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.pages = {"/": (status, {k.replace("_", "-"): v for k, v in headers.items()}, body)}
        server.asked = []
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"{'https' if tls else 'http'}://{server.host}/"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def run_that_allows(*servers):
    run = plain_run()
    run.scripts = Commands(CommandOptions(allow_host=tuple(each.host for each in servers)))
    return run


def fetch(server):
    return fetch_url(".", server.url, run=run_that_allows(server))


@pytest.mark.slow
@pytest.mark.sample
def test_a_page_is_its_main_text_as_markdown(serve):
    server = serve(PAGE.encode("latin-1"), Content_Type="text/html; charset=latin-1")
    text = fetch(server)
    assert text.startswith("# Retries\n") and "für immer" in text and "\n    return x\n" in text
    assert f"[pools]({server.url}pools)" in text and "Shop" not in text and "track" not in text


def test_other_text_comes_as_it_is_but_masked_and_a_pdf_as_text(serve):
    packed = gzip.compress(f'{{"t": "{TOKEN}"}}'.encode())
    server = serve(packed, Content_Type="application/json", Content_Encoding="gzip")
    assert fetch(server).startswith('{"t": "[masked:')
    assert fetch(serve(pdf(["Hello"]))) == "[Page 1 of 1]\nHello\n[Lines 1-2 of 2]"


def test_a_long_page_is_fetched_once_and_read_in_parts(serve, monkeypatch):
    monkeypatch.setattr(config, "MAX_RANGE_CHARS", 70)
    server = serve(b"".join(b"line %d %s\n" % (n, b"." * 22) for n in (1, 2, 3)))
    run = run_that_allows(server)
    assert fetch_url(".", server.url, run=run).endswith("1-2 of 3. Continue with start_line=3]")
    assert fetch_url(".", server.url, 3, run=run).startswith("line 3")
    assert server.asked == ["/"]


def test_each_host_must_be_allowed_also_after_a_redirect(serve):
    other = serve()
    first = serve(b"", 302, Location=other.url)
    assert f"--allow-host {first.host}" in fetch_url(".", first.url)
    assert f"--allow-host {other.host}" in fetch(first)
    assert (first.asked, other.asked) == (["/"], [])
    text = fetch_url(".", first.url, run=run_that_allows(first, other))
    assert text == f"[Redirected to {other.url}]\nhello\n[Lines 1-2 of 2]"


def test_the_person_is_asked_for_each_host_also_in_a_plan(serve, act, answers):
    other = serve()
    first = serve(b"", 302, Location=other.url)
    answers += [Decision(True), Decision(False), Decision(False)]
    (result,) = act(call("fetch_url", url=first.url), flags=["--plan"])
    assert str(first.server_port) in answers.asked[0].text
    assert str(other.server_port) in answers.asked[1].text
    assert result.startswith("Error:") and (first.asked, other.asked) == (["/"], [])


def test_a_name_that_is_not_allowed_is_not_even_looked_up(monkeypatch):
    looked_up = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *words, **more: looked_up.append(words))
    assert "--allow-host docs.invalid" in fetch_url(".", "https://docs.invalid/a")
    assert looked_up == []


@pytest.mark.parametrize(
    "url", ["file:///notes.txt", "notes", "http://", "http://a:b@localhost/", "http://[x"]
)
def test_only_plain_web_addresses_are_taken(serve, url):
    assert "Give an http:// or https:// address" in fetch_url(".", url)
    if ":" in url and url != "http://":
        assert "Give an http://" in fetch(serve(b"", 302, Location=url))


def endless(piece, pause=0.0):
    while True:
        yield piece
        time.sleep(pause)


@pytest.mark.parametrize(
    ("body", "headers", "reason"),
    [
        (b"", {"Content_Length": str(2**40)}, "is over 10 MiB"),
        (endless(b"x" * 2**16), {}, "is over 10 MiB"),
        (gzip.compress(b"x" * 11 * 2**20, 1), {"Content_Encoding": "gzip"}, "is over 10 MiB"),
        (endless(b"x", 0.02), {"Content_Type": "video/mp4"}, "is video/mp4, and no text"),
        (bytes(range(256)), {"Content_Type": "text/plain; charset=latin-1"}, "is binary"),
        (b"half", {"Content_Length": "8"}, "broke off"),
        (b"Moved away", {"status": 404}, "status 404\nMoved away"),
        (b"", {"status": 302, "Location": "/"}, "over 10 redirects"),
    ],
    ids=["long", "endless", "bomb", "video", "binary", "cut", "missing", "loop"],
)
def test_a_bad_reply_is_refused_with_the_cause(serve, body, headers, reason):
    result = fetch(serve(body, **headers))
    assert result.startswith("Error:") and reason in result


def test_a_reply_that_trickles_is_given_up(serve, monkeypatch):
    monkeypatch.setattr("functions.fetch_url.FETCH_SECONDS", 0.2)
    assert "too slow" in fetch(serve(endless(b"x", 0.02)))


@pytest.mark.slow
def test_a_certificate_must_be_trusted(serve, tmp_path, monkeypatch):
    context, certificate = self_signed(tmp_path / "tls")
    server = serve(tls=context)
    assert "CERTIFICATE_VERIFY_FAILED" in fetch(server)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert fetch(server).startswith("hello")
