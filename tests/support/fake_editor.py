"""A strict stand-in for an editor. It speaks ACP in raw lines, and checks each by the SDK's schema."""

import itertools
import json
import queue
import threading

SILENCE = object()  # in place of an answer to a question


class FakeEditor:
    def __init__(self, to_agent, from_agent):
        self.updates, self.questions = [], []
        self.answers = []  # for each question: an option's kind, SILENCE, or a whole response
        self.session = None
        self._to_agent, self._from_agent = to_agent, from_agent
        self._ids, self._messages, self._responses = itertools.count(), queue.SimpleQueue(), {}
        threading.Thread(target=self._read, daemon=True).start()

    def write(self, data):
        self._to_agent.write(data + b"\n")
        self._to_agent.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def start(self, method, **params):
        self.send(id=(number := next(self._ids)), method=method, params=params)
        return number

    def response(self, number):
        self.until(lambda: number in self._responses)
        return self._responses.pop(number)

    def call(self, method, **params):
        """The result, or else the error."""
        response = self.response(self.start(method, **params))
        return response.get("result", response.get("error"))

    def open(self, folder, servers=()):
        self.call("initialize", protocolVersion=1)
        result = self.call("session/new", cwd=str(folder), mcpServers=list(servers))
        self.session = result["sessionId"]
        self.until(lambda: self.of_kind("available_commands_update"))
        return result

    def start_prompt(self, *blocks):
        blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
        self.updates.clear()
        return self.start("session/prompt", sessionId=self.session, prompt=blocks)

    def prompt(self, *blocks):
        """The reason why it stopped, or else the error."""
        response = self.response(self.start_prompt(*blocks))
        return response["result"]["stopReason"] if "result" in response else response["error"]

    def cancel(self):
        self.send(method="session/cancel", params={"sessionId": self.session})

    def hang_up(self):
        self._to_agent.close()

    def until(self, condition):
        while not condition():
            line = self._messages.get(timeout=60)
            assert line, "the agent has closed its output"
            self._take(json.loads(line))

    def of_kind(self, kind):
        return [each for each in self.updates if each["sessionUpdate"] == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(each["content"]["text"] for each in self.of_kind(kind))

    def calls(self):
        """Each tool call, with its updates applied."""
        calls = {each["toolCallId"]: dict(each) for each in self.of_kind("tool_call")}
        for update in self.of_kind("tool_call_update"):
            calls[update["toolCallId"]].update(update)
        return list(calls.values())

    def _read(self):
        with self._from_agent:
            for line in self._from_agent:
                self._messages.put(line)
        self._messages.put(b"")

    def _take(self, message):
        from acp import schema  # slow to load, so only for the tests that need it

        assert message["jsonrpc"] == "2.0"
        method, params = message.get("method"), message.get("params")
        if method is None:
            self._responses[message["id"]] = message
        elif method == "session/update":
            schema.SessionNotification.model_validate(params)
            assert params["sessionId"] == self.session, "an update for an unknown session"
            self.updates.append(params["update"])
        elif method != "$/cancel_request":
            assert method == "session/request_permission"
            schema.RequestPermissionRequest.model_validate(params)
            assert params["toolCall"]["toolCallId"] in [each["toolCallId"] for each in self.calls()]
            self.questions.append(params)
            self._answer(message["id"], params["options"], self.answers.pop(0))

    def _answer(self, number, options, answer):
        if isinstance(answer, str):
            chosen = next(each["optionId"] for each in options if each["kind"] == answer)
            self.send(id=number, result={"outcome": {"outcome": "selected", "optionId": chosen}})
        elif answer is not SILENCE:
            self.send(id=number, **answer)


def diffs_in(call):
    diffs = [each for each in call["content"] if each["type"] == "diff"]
    return [(each["path"], each.get("oldText"), each["newText"]) for each in diffs]


def text_in(call):
    return "\n".join(each["content"]["text"] for each in call["content"] if "content" in each)
