"""A scripted model on a loopback port. Subclasses refuse what the real API would refuse."""

import contextlib
import json
import select
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG, DROP = object(), object()


@dataclass
class Raw:
    body: object  # bytes, text or JSON; or an iterator of texts, each sent as it comes
    status: int = 200
    content_type: str = "application/json"
    headers: dict = field(default_factory=dict)


@dataclass
class Call:
    name: str
    args: object


def call(name, /, **args):
    return Call(name, args)


def read(path, **more):
    return call("get_file_content", file_path=path, **more)


def write(path, content):
    return call("write_file", file_path=path, content=content)


def edit(path, old, new, **more):
    return call("edit_file", file_path=path, old_text=old, new_text=new, **more)


def script(path, *args):
    return call("run_python_file", file_path=path, **({"args": list(args)} if args else {}))


def event(chunk):
    return f"data: {chunk if isinstance(chunk, str) else json.dumps(chunk)}\r\n\r\n"


def sse(*chunks):
    return Raw("".join(map(event, chunks)), 200, "text/event-stream")


class Refused(Exception):
    """A request that is plainly wrong. The fixtures fail a test in which there was one."""


def require(condition, message):
    if not condition:
        raise Refused(message)


class FakeServer:
    """A step is an answer, a call, a list of calls, a Raw, HANG, DROP, or a function giving one."""

    def __init__(self):
        self.steps, self.refusals = [], []
        self.requests, self.paths, self.headers, self.sizes = [], [], [], []
        self.hung_up = threading.Event()  # the client has closed a connection that got HANG
        self._closing = threading.Event()
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self):
                with contextlib.suppress(OSError):  # some tests kill the client
                    super().handle()

            def do_POST(self):
                size = int(self.headers.get("Content-Length", 0))
                data = self.rfile.read(size)
                reply = outer._answer(self.path, self.headers, data) if len(data) == size else DROP
                while reply is HANG and not outer._closing.is_set():
                    if select.select([self.connection], [], [], 0.02)[0]:
                        outer.hung_up.set()
                        break
                if reply in (HANG, DROP):
                    self.close_connection = True
                else:
                    self.send(reply)

            def send(self, reply):
                body = json.dumps(reply.body) if isinstance(reply.body, dict | list) else reply.body
                body = body.encode() if isinstance(body, str) else body
                self.send_response(reply.status)
                in_pieces = isinstance(body, Iterator)
                end = {"Connection": "close"} if in_pieces else {"Content-Length": str(len(body))}
                for header in ({"Content-Type": reply.content_type} | end | reply.headers).items():
                    self.send_header(*header)
                self.end_headers()
                for piece in map(str.encode, body) if in_pieces else [body]:
                    self.wfile.write(piece)

            do_GET = do_POST

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()

    def use_tls(self, context):
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")

    def play(self, *steps):
        self.steps = list(steps)

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def sent(self):
        return json.dumps(self.requests)

    def other_route(self, path):
        return None

    def complaint(self, body):
        """The error for a request that only this server would refuse. It takes no step."""
        return

    def _answer(self, path, headers, data):
        if other := self.other_route(path):
            return other
        body = json.loads(data)
        self.requests.append(body)
        self.paths.append(path)
        self.headers.append(headers)
        self.sizes.append(len(data))
        if complaint := self.complaint(body):
            return complaint
        try:
            self.check(path, headers, body)
            require(self.steps, "the script has no more steps")
        except Refused as refusal:
            self.refusals.append(str(refusal))
            return Raw({"error": {"code": 400, "message": str(refusal)}}, 400)
        step = self.steps.pop(0)
        step = step() if callable(step) else step
        if step in (HANG, DROP) or isinstance(step, Raw):
            return step
        return self.render(path, body, [step] if isinstance(step, Call) else step)
