"""A strict stand-in for the Gemini API, which follows the rules of Gemini 3 on every model."""

import base64
import re

from fake_server import FakeServer, Raw, require, sse

KEY = "test-key-4f9a1c77d2"
USAGE = {"promptTokenCount": 100, "candidatesTokenCount": 7, "thoughtsTokenCount": 3}
_PATH = re.compile(r"/v1beta/models/([\w.-]+):(generateContent|streamGenerateContent\?alt=sse)")


def reply(*parts, reason="STOP", model="gemini-2.5-flash", **more):
    candidate = {"content": {"role": "model", "parts": list(parts)}, **more}
    if reason:
        candidate["finishReason"] = reason
    return {"candidates": [candidate], "usageMetadata": USAGE, "modelVersion": model}


def error(code, message, status="", *details):
    body = {"code": code, "message": message, "status": status, "details": list(details)}
    return Raw({"error": body}, code)


class FakeGemini(FakeServer):
    def __init__(self):
        super().__init__()
        self.signers = {}  # signature: the model that gave it, or None for any

    flags = ()  # those that lead Corral here

    def other_route(self, path):
        methods = {"gemini-3.8-flash": "generateContent", "embedding-1": "embedContent"}
        models = [
            {"name": f"models/{n}", "supportedGenerationMethods": [m]} for n, m in methods.items()
        ]
        return Raw({"models": models}) if path.startswith("/v1beta/models?") else None

    def results(self):
        """The tool results in the latest request."""
        parts = [part for turn in self.requests[-1]["contents"] for part in turn["parts"]]
        responses = [p["functionResponse"]["response"] for p in parts if "functionResponse" in p]
        return [text for response in responses for text in response.values()]

    def tool_names(self):
        return [each["name"] for each in self.requests[-1]["tools"][0]["functionDeclarations"]]

    def system_prompt(self):
        return self.requests[-1]["systemInstruction"]["parts"][0]["text"]

    def check(self, path, headers, body):
        route = _PATH.fullmatch(path)
        require(route, f"unknown path {path}")
        require(headers.get("x-goog-api-key"), "no key")
        require("X-Server-Timeout" not in headers, "a deadline would end a long reply")
        require(all(tool.get("functionDeclarations") for tool in body.get("tools", [])), "no tools")
        if not route[1].startswith("gemini-2."):
            require("temperature" not in body.get("generationConfig", {}), "temperature")
        thinking = str(body.get("generationConfig", {}).get("thinkingConfig")).lower()
        require(not ("level" in thinking and "budget" in thinking), "both a level and a budget")
        require(body["contents"][-1]["role"] == "user", "history ends with a model turn")
        open_calls = []
        for turn in body["contents"]:
            require(turn.get("role") in ("user", "model"), "role is not supported")
            parts = turn.get("parts")
            require(parts and all(parts), "contents.parts must not be empty")
            responses = [p["functionResponse"] for p in parts if "functionResponse" in p]
            require(len(responses) in (0, len(parts)), "text beside a function response")
            require(
                [(each["name"], each.get("id")) for each in responses] == open_calls,
                "function response parts do not match the function call parts",
            )
            calls = [part for part in parts if "functionCall" in part]
            open_calls = [(p["functionCall"]["name"], p["functionCall"].get("id")) for p in calls]
            if calls and calls[0].get("thoughtSignature") != "skip_thought_signature_validator":
                signature = base64.urlsafe_b64decode(calls[0].get("thoughtSignature", ""))
                require(self.signers.get(signature, "") in (None, route[1]), "bad signature")

    def render(self, path, body, step):
        model = _PATH.fullmatch(path)[1]
        if isinstance(step, str):
            pieces = re.findall(r"(?s).{1,9}", step) if "stream" in path else [step]
            parts = [{"text": piece} for piece in pieces]
        else:
            turn = len(self.requests)
            parts = [
                {"functionCall": {"id": f"id-{turn}-{n}", "name": each.name, "args": each.args}}
                for n, each in enumerate(step)
            ]
            signature = b"\xfb\xff\xbf signed %d" % turn
            self.signers[signature] = model
            parts[0]["thoughtSignature"] = base64.b64encode(signature).decode()
        if "stream" not in path:
            return Raw(reply(*parts, model=model))
        chunks = [reply(part, reason=None, model=model) for part in parts]
        return sse(*chunks, reply({"text": ""}, model=model))
