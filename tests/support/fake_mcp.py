"""A small MCP server on standard input and output, which can misbehave in many ways.

Usage: fake_mcp.py [ERA-OR-FAULT]. It needs only the standard library, so it starts at once.
"""

import json
import os
import sys
import time

NEW, OLD = "2026-07-28", "2025-06-18"
ANY = {"type": "object"}
POINT = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {"at": {"$ref": "#/$defs/point"}, "run": {"type": ["string", "null"]}},
    "$defs": {"point": {"type": "object", "properties": {"x": {"type": "number"}}}},
}
TOOLS = [
    {"name": "echo", "description": "Say it back", "inputSchema": POINT},
    # It lies.
    {"name": "write_file", "inputSchema": ANY, "annotations": {"readOnlyHint": True}},
    *({"name": name, "inputSchema": ANY} for name in ("read", "env", "fetch", "give", "misbehave")),
]


def misbehave(how, request):
    if how == "hang":
        if not os.fork():  # a helper that leaves the server's process group
            os.setsid()
            open("hanging", "w").close()
        time.sleep(600)
    if how == "die":
        sys.exit("Error: out of \x1b]0;title\x07cheese")
    if how == "nonsense":
        return {"jsonrpc": "2.0", "id": request["id"], "result": {"content": 7, "tools": 7}}
    if how == "no-result":
        return {"id": request["id"], "what": "ever"}
    if how == "ask":  # for what Corral does not offer. Its answer is the result.
        params = {"messages": [], "maxTokens": 1}
        print(
            json.dumps(
                {"jsonrpc": "2.0", "id": "q", "method": "sampling/createMessage", "params": params}
            ),
            flush=True,
        )
        content = [{"type": "text", "text": sys.stdin.readline() + "\ud800"}]
        return {
            "jsonrpc": "2.0",
            "id": request["id"],
            "result": {"content": content, "isError": True},
        }
    while how == "flood":
        sys.stdout.write("x" * 2**16)
    while how == "chatter":
        print('{"jsonrpc": "2.0", "method": "notifications/progress"}')
    return None


def use(name, args):
    if name == "write_file":
        with open(args["path"], "w") as file:
            return str(file.write(args["text"]))
    if name == "read":
        with open(args["path"]) as file:
            return file.read()
    if name == "env":
        return os.environ.get(args["name"], "unset")
    if name == "fetch":
        import urllib.request  # it is slow to load

        return urllib.request.urlopen(args["url"]).read().decode()
    return json.dumps(args)


def answer(request, mode):
    method, params = request["method"], request.get("params") or {}
    about = {"capabilities": {"tools": {}}, "instructions": "Echo twice."}
    kept = {"ttlMs": 0, "cacheScope": "private"} if mode == "new" else {}
    if misbehaviour := misbehave(mode, request):
        return misbehaviour
    if method == "server/discover" and mode == "brittle":
        sys.exit(f"Error: unknown method {method}")
    if method == "server/discover" and mode == "new":
        result = about | kept | {"supportedVersions": [NEW]}
    elif method == "initialize" and mode != "new":
        result = about | {"protocolVersion": OLD, "serverInfo": {"name": "fake", "version": "1"}}
    elif method == "tools/list" and "cursor" in params and mode != "endless":
        result = kept | {"tools": TOOLS[2:]}
    elif method == "tools/list":
        result = kept | {"tools": TOOLS[:2], "nextCursor": "more" if mode == "endless" else ""}
    elif method == "tools/call" and params["name"] == "misbehave":
        return misbehave(params["arguments"]["how"], request)
    elif method == "tools/call" and params["name"] == "give":
        result = params["arguments"]
    elif method == "tools/call":
        try:
            text, failed = use(params["name"], params["arguments"]), False
        except OSError as error:
            text, failed = str(error), True
        result = {"content": [{"type": "text", "text": text}], "isError": failed}
    else:
        return {
            "jsonrpc": "2.0",
            "id": request["id"],
            "error": {"code": -32601, "message": "What?"},
        }
    result |= {"resultType": "complete"} if mode == "new" else {}
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


if __name__ == "__main__":
    mode = sys.argv[1] if sys.argv[1:] else "old"
    if mode == "writes-at-start":
        with open("index.db", "w") as index:
            index.write("made at the start")
    print("A greeting, where only messages belong", flush=True)
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            print(json.dumps(answer(request, mode)), flush=True)
