"""A scripted model, in the Gemini, chat and responses protocols."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
Step = tuple[str, Json] | str  # a tool's name and arguments, or an answer


class ScriptedServer:
    def __init__(self, seconds_to_think: float = 0) -> None:
        self.seconds_to_think = seconds_to_think  # before each reply
        self.play([])
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"]))
                chunks, streamed = outer._answer(self.path, body)
                time.sleep(seconds_to_think)
                events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
                events += "data: [DONE]\n\n" * ("completions" in self.path)
                data = (events if streamed else json.dumps(chunks[0])).encode()
                self.send_response(200)
                self.send_header(
                    "Content-Type", "text/event-stream" if streamed else "application/json"
                )
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, format: str, *args: Any) -> None:
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def play(self, steps: list[Step]) -> None:
        self.steps = list(steps)
        self.sizes: list[int] = []
        self.times: list[float] = []
        self.last_request = b""

    def _answer(self, path: str, body: bytes) -> tuple[list[Json], bool]:
        self.times.append(time.monotonic())
        self.sizes.append(len(body))
        self.last_request = body
        step = self.steps.pop(0) if self.steps else "Done."
        call_id = f"call_{len(self.sizes)}"
        if "/responses" in path:
            return _responses(step, call_id), True
        if "/completions" in path:
            streamed = bool(json.loads(body).get("stream"))
            return [_chat(step, call_id, "delta" if streamed else "message")], streamed
        return [_gemini(step, call_id)], "stream" in path


def _gemini(step: Step, call_id: str) -> Json:
    part: Json = {"text": step}
    if not isinstance(step, str):
        call = {"id": call_id, "name": step[0], "args": step[1]}
        part = {"functionCall": call, "thoughtSignature": "c2lnbmVk"}
    return {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
    }


def _chat(step: Step, call_id: str, key: str) -> Json:
    message: Json = {"role": "assistant", "content": step if isinstance(step, str) else None}
    if not isinstance(step, str):
        function = {"name": step[0], "arguments": json.dumps(step[1])}
        message["tool_calls"] = [
            {"index": 0, "id": call_id, "type": "function", "function": function}
        ]
    reason = "stop" if isinstance(step, str) else "tool_calls"
    return {
        "id": call_id,
        "model": "scripted",
        "choices": [{"index": 0, key: message, "finish_reason": reason}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }


def _responses(step: Step, call_id: str) -> list[Json]:
    item: Json
    if isinstance(step, str):
        content = [{"type": "output_text", "text": step}]
        item = {"type": "message", "role": "assistant", "id": call_id, "content": content}
    else:
        item = {"type": "custom_tool_call", "call_id": call_id, "name": step[0], **step[1]}
    return [
        {"type": "response.created", "response": {"id": call_id}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": call_id}},
    ]
