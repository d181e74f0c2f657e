"""--allow-host and its proxy. Every server here is one that the test starts on loopback."""

import base64
import io
import socket
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import linux_only, put, self_signed, sh
from hypothesis import given, settings
from hypothesis import strategies as st

from runs.asking import Decision
from sandbox.helper_programs import OWN_PYTHON
from sandbox.hosts import Host, may_lead_to, parse_host, parse_request

pytestmark = pytest.mark.slow

FETCH = """
import sys, urllib.request
for url in sys.argv[1:]:
    try:
        print(urllib.request.urlopen(url, timeout=20).read().decode())
    except OSError as error:
        print(error)
        failed = True
sys.exit("failed" in globals())
"""
TUNNEL = """
import http.client, os, sys
connection = http.client.HTTPConnection(os.environ["HTTPS_PROXY"][7:])
connection.set_tunnel(sys.argv[1])
connection.request("GET", "/page")
print(connection.getresponse().read().decode())
"""
CONNECT = (
    'import socket, sys; socket.create_connection(sys.argv[1].split(":")); print("reach" + "ed")'
)


@pytest.fixture
def site(tmp_path, ws, monkeypatch):
    """Starts a server. Names that end in .test lead to loopback, and no other is looked up."""
    put(tmp_path, {"site/page": "the page"})
    put(ws, {"fetch.py": FETCH, "tunnel.py": TUNNEL})
    look_up, servers = socket.getaddrinfo, []

    def on_loopback(name, *arguments, **options):
        start.looked_up.append(name)
        assert name.endswith(".test") or name in ("localhost", "127.0.0.1")
        return look_up("127.0.0.1", *arguments, **options)

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *arguments):
            self.server.seen.append((self.requestline, self.headers))

        def log_message(self, *arguments):
            pass

    def start(tls=None):
        server = ThreadingHTTPServer(
            ("127.0.0.1", 0), partial(Handler, directory=tmp_path / "site")
        )
        server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
        server.seen, server.port = [], server.server_port
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    start.looked_up = []
    monkeypatch.setattr(socket, "getaddrinfo", on_loopback)
    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def fetch(*urls):
    return sh(f"{sys.executable} fetch.py {' '.join(urls)}")


def hosts(*names):
    return [word for name in names for word in ("--allow-host", name)]


@linux_only
@pytest.mark.sample
def test_one_port_is_forwarded_and_its_neighbour_is_not(act, site, bubblewrap):
    one, other = site(), site()
    steps = [fetch(f"http://localhost:{each.port}/page") for each in (one, other)]
    opened, shut = act(steps, flags=hosts(f"localhost:{one.port}"))
    assert opened == "the page\n" and not other.seen
    assert f"--allow-host localhost:{other.port}" in shut


@linux_only
def test_one_name_is_reached_and_another_is_named_but_never_looked_up(act, site, bubblewrap):
    port = site().port
    steps = [
        fetch(f"http://good.test:{port}/page"),
        sh(f"{sys.executable} tunnel.py good.test:{port}"),
        fetch("https://other.test/page"),
    ]
    plain, tunnelled, refused = act(steps, flags=hosts("good.test", f"127.0.0.1:{port}"))
    assert plain == tunnelled == "the page\n" and "other.test" not in site.looked_up
    assert "--allow-host other.test opens" in refused and "other.test" in act.ran.err


@linux_only
@pytest.mark.sample
def test_a_name_does_not_lead_to_this_machine_unless_that_is_listed(act, site, bubblewrap):
    server = site()
    (result,) = act(fetch(f"http://good.test:{server.port}/page"), flags=hosts("good.test"))
    assert "private address" in result and not server.seen


@linux_only
def test_a_new_host_raises_one_question(act, site, answers, bubblewrap):
    port = site().port
    answers += [Decision(True), Decision(True, always=True), Decision(False)]
    good, bad = (f"http://{name}.test:{port}/page" for name in ("good", "bad"))
    steps = [fetch(good, good), fetch(good), fetch(good + "?"), fetch(bad), fetch(bad, bad)]
    results = act(steps, flags=hosts(f"localhost:{port}"))
    assert [result.count("the page") for result in results] == [2, 1, 1, 0, 0]
    assert ["good.test" in each.text for each in answers.asked] == [True, True, False]


@linux_only
def test_a_server_on_this_machine_is_asked_for_after_a_failure(act, site, answers, bubblewrap):
    ports = [site().port for _ in range(2)]
    wanted, other = (sh(f"{sys.executable} -c {CONNECT!r} localhost:{port}") for port in ports)
    answers += [Decision(True), Decision(False)]
    results = act(wanted, wanted, other, wanted, other)
    assert ["reached" in each for each in results] == [False, True, False, True, False]
    assert "try again" in results[0] and f"--allow-host localhost:{ports[1]}" in results[-1]
    assert [str(ports[0]) in each.text for each in answers.asked] == [True, False]


@linux_only
def test_the_users_proxy_is_used_and_its_password_stays_outside(act, site, bubblewrap, monkeypatch):
    upstream = site()
    monkeypatch.setenv("http_proxy", f"http://bob:hunter2@127.0.0.1:{upstream.port}")
    _, variables = act([fetch("http://good.test/page"), sh("env | rev")], flags=hosts("good.test"))
    ((line, headers),) = upstream.seen
    assert line == "GET http://good.test:80/page HTTP/1.1" and "hunter2"[::-1] not in variables
    assert base64.b64decode(headers["Proxy-Authorization"].split()[1]) == b"bob:hunter2"


def offer_a_package(tmp_path, pip_settings):
    """Returns a line that installs it and runs it."""
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "print('installed')")
        archive.writestr(
            "tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n"
        )
        archive.writestr(
            "tiny-1.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        )
        archive.writestr("tiny-1.dist-info/RECORD", "")
    put(tmp_path / "site", {"simple/tiny/tiny-1-py3-none-any.whl": wheel.getvalue()})
    settings = f"[global]\nextra-index-url =\n{pip_settings}\n"
    put(tmp_path / "home", {".config/pip/pip.conf": settings})
    pip = pytest.importorskip("pip").__path__[0]
    return f"{OWN_PYTHON} {pip} install -q -t lib tiny && cd lib && {OWN_PYTHON} -m tiny"


@linux_only
def test_a_package_is_installed_from_an_index_of_our_own(act, site, tmp_path, bubblewrap):
    port = site().port
    settings = f"index-url = http://index.test:{port}/simple\ntrusted-host = index.test"
    line = offer_a_package(tmp_path, settings)
    assert "installed\n" in act(sh(line), flags=hosts("index.test", f"localhost:{port}"))[0]


@linux_only
def test_the_users_own_certificate_applies_on_an_open_network(act, site, tmp_path, level):
    context, certificate = self_signed(tmp_path / "home/certificates")
    settings = f"index-url = https://127.0.0.1:{site(context).port}/simple\ncert = {certificate}"
    line = offer_a_package(tmp_path, settings)
    assert "installed\n" in act(sh(line), flags=["--allow-network"])[0]


@pytest.mark.parametrize(
    "address",
    ["127.0.0.2", "10.1.2.3", "192.168.0.1", "169.254.0.1", "100.64.0.1", "0.0.0.0", "::1", "fe80::1%eth0", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1"],
)  # fmt: skip
@pytest.mark.sample
def test_a_private_address_must_itself_be_listed(address):
    """A pure function: nothing connects."""
    assert not may_lead_to(address, 443, [Host("example.com", None), Host(address, 80)])
    assert may_lead_to(address, 443, [Host(address, None)])
    assert may_lead_to("93.184.216.34", 443, [])


@pytest.mark.parametrize(
    "text",
    ["127.1", "0x7f.1", "2130706433", "a@b", "a/b", "a:0", "", ".", "a..b", "\u212a.com", "[a]"],
)
@pytest.mark.sample
def test_odd_spellings_of_a_host_are_refused(text):
    with pytest.raises(ValueError):
        parse_host(text)


PIECES = [b"CONNECT", b"GET", b" ", b"http://", b"good.test", b"bad.test", b":", b"80", b"@", b"/", b"#", b"?", b"[::1]", b"\\", b".",
          b" HTTP/1.1", b"\r\n", b"\n", b"\r", b"\0", b"Host: ", b"Content-Length: ", b"Transfer-Encoding: ", b"-1", b"\xff"]  # fmt: skip
NOISE = st.lists(st.sampled_from(PIECES) | st.binary(max_size=2), max_size=4).map(b"".join)


@settings(max_examples=600)
@given(st.sampled_from([b"CONNECT ", b"POST http://"]), NOISE, NOISE, NOISE)
def test_any_request_is_refused_or_names_one_plain_host(start, before, after, headers):
    head = (
        start
        + before
        + b"good.test:80"
        + after
        + b" HTTP/1.1"
        + (b"\r\n" + headers) * bool(headers)
    )
    try:
        request = parse_request(head)
    except ValueError:
        return
    assert parse_host(str(request.host)) == request.host and request.body_bytes >= 0
    assert not set("\r\n\0") & set(request.path + "".join(request.headers))
    named = [each for each in request.headers if each.lower().startswith("host:")]
    assert named == ([] if request.method == "CONNECT" else [f"Host: {request.host}"])


@linux_only
def test_node_is_told_of_the_proxy_only_when_a_host_is_allowed(act, level):
    step = sh("echo ${NODE_USE_ENV_PROXY-unset}")
    assert act(step, flags=["--allow-host", "localhost:5432"])[-1].split() == ["unset"]
    assert act(step, flags=["--allow-host", "a.example"])[-1].split() == ["1"]
