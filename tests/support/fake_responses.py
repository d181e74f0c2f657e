"""A strict stand-in for OpenAI's Responses API, for a caller who has it store nothing."""

import json
import re

from fake_anthropic import named_events
from fake_server import FakeServer, Raw, require

FIELDS = {"model", "instructions", "input", "tools", "store", "stream", "reasoning", "include"}
FIELDS |= {"prompt_cache_key", "max_output_tokens"}
USAGE = {
    "input_tokens": 1000,
    "input_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 0},
    "output_tokens": 50,
    "output_tokens_details": {"reasoning_tokens": 40},
    "total_tokens": 1050,
}


def said(text, id="msg_1", phase="final_answer"):
    part = {"type": "output_text", "text": text, "annotations": []}
    head = {"type": "message", "id": id, "role": "assistant", "status": "completed"}
    return head | {"phase": phase, "content": [part]}


def response(*items, status="completed", model="gpt-6.2-sol", **more):
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": model, "tools": []}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "error": None}
    return head | {"status": status, "output": list(items), "usage": USAGE, **more}


def stream_of(whole):
    events = [{"type": "created", "response": whole | {"output": [], "status": "in_progress"}}]
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        empty = {"content": [], "summary": [], "arguments": "", "encrypted_content": "unfinished"}
        begun = item | {name: value for name, value in empty.items() if name in item}
        events.append({"type": "output_item.added", "output_index": index, "item": begun})
        for part in item.get("summary", []):
            delta = {"summary_index": 0, "delta": part["text"]}
            events.append({"type": "reasoning_summary_text.delta"} | place | delta)
        for part in item.get("content", []):
            at, text = place | {"content_index": 0}, part.get("text", "")
            events.append({"type": "content_part.added", "part": part | {"text": ""}} | at)
            for piece in filter(None, (text[:7], text[7:])):
                events.append({"type": "output_text.delta", "delta": piece, "logprobs": []} | at)
        if "arguments" in item:
            events.append(
                {"type": "function_call_arguments.delta", "delta": item["arguments"]} | place
            )
        events.append({"type": "output_item.done", "output_index": index, "item": item})
    events.append({"type": whole["status"], "response": whole})
    numbered = enumerate(events)
    return named_events(
        *(e | {"type": f"response.{e['type']}", "sequence_number": n} for n, e in numbered)
    )


class FakeResponses(FakeServer):
    def __init__(self):
        super().__init__()
        self.model, self.usual_effort = "gpt-6.2-sol", "medium"
        self.turns = {}  # by the id of its reasoning, each turn's items

    @property
    def flags(self):
        return ["--backend", "responses", "--base-url", f"{self.url}/v1", "--model", self.model]

    def results(self):
        return [item["output"] for item in self.requests[-1]["input"] if "output" in item]

    def other_route(self, path):
        if path == "/v1/models":
            return Raw({"data": [{"id": self.model}, {"id": "gpt-6-luna"}]})
        return None if path == "/v1/responses" else Raw({"error": {"message": "Invalid URL"}}, 404)

    def check(self, path, headers, body):
        items = body["input"]
        require(body.keys() <= FIELDS, "Unknown parameter")
        require(body["store"] is False, "the conversation would be stored")
        require(len(body.get("prompt_cache_key", "")) <= 64, "prompt_cache_key is too long")
        require(
            all(tool["strict"] is False for tool in body.get("tools", [])), "not a strict schema"
        )
        waiting, expected = [], []
        for item in items:
            require(None not in item.values(), "Unknown parameter")
            if item["type"] == "reasoning":
                require(not expected and item["id"] in self.turns, "Item with that id not found")
                expected = list(self.turns[item["id"]])
            if expected:
                require(item == expected.pop(0), "a reasoning item without its following item")
            else:
                require("id" not in item, "an item without its required reasoning item")
            if item["type"] == "function_call":
                waiting.append(item["call_id"])
                require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", item["name"]), "a call's name")
                require(isinstance(json.loads(item["arguments"]), dict), "arguments")
            elif item["type"] == "function_call_output":
                require(item["call_id"] in waiting, "No tool call found for this output")
                waiting.remove(item["call_id"])
            elif item.get("role") == "user":
                require(not waiting, "No tool output found for a function call")
                require(
                    all(part["type"].startswith("input_") for part in item["content"]), "a part"
                )
        require(not waiting and not expected, "No tool output found for a function call")

    def render(self, path, body, step):
        number, asked = len(self.requests), body.get("reasoning", {})
        summary = [{"type": "summary_text", "text": "Let me see."}] * ("summary" in asked)
        items = [{"type": "reasoning", "id": f"rs_{number}", "summary": summary}]
        if "include" in body:  # it looks like a key, so that masking would spoil it
            items[0]["encrypted_content"] = f"ghp_{number:04}{'a1B2' * 8} " + "gAAAA" * 999
        if isinstance(step, str):
            items.append(said(step, f"msg_{number}"))
        else:
            items.append(said("I will look.", f"msg_{number}", "commentary"))
            for n, each in enumerate(step):
                ids = {"id": f"fc_{number}_{n}", "call_id": f"call_{number}_{n}"}
                called = {"name": each.name, "arguments": json.dumps(each.args, ensure_ascii=False)}
                items.append({"type": "function_call", "status": "completed"} | ids | called)
        if "include" in body:
            self.turns[items[0]["id"]] = items
        reasoning = {"effort": asked.get("effort", self.usual_effort)}
        whole = response(*items, model=body["model"], reasoning=reasoning)
        return stream_of(whole) if body.get("stream") else Raw(whole)
