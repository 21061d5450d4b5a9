"""A server of the previous revision that does what the SDK would not. It writes its process id to the file `pids`."""

import json
import os
import signal
import sys
import time

mode = sys.argv[1]
with open("pids", "a") as file:
    print(os.getpid(), file=file)
print("starting in mode", mode, file=sys.stderr, flush=True)
if mode == "dies":
    sys.exit(1)
if mode == "hangs":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(120)
if mode == "junk":
    print("not json\n" * 1500, flush=True)
    time.sleep(120)
print("a banner", flush=True)

PLAIN = {"type": "object"}
SCHEMAS = {
    "schemas": {
        "untyped": {"properties": {"n": {"type": "integer"}}},
        "dangling": {"type": "object", "properties": {"n": {"$ref": "#/$defs/gone"}}},
        "absurd": [1],
    },
    "pages": {"a.b": PLAIN, "a_b": PLAIN, "9" * 100: PLAIN, "close": PLAIN},
}
TOOLS = [
    {"name": name, "inputSchema": schema} for name, schema in SCHEMAS.get(mode, {"echo": PLAIN, mode: PLAIN}).items()
]

for line in sys.stdin:
    request = json.loads(line)
    method, given = request["method"], request.get("params", {})
    if method == "initialize":
        info = {"name": "odd", "version": "1"}
        reply = {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}}
    elif method == "tools/list":
        page = int(given.get("cursor", 0))
        more = {"nextCursor": str(page + 1)} if mode == "endless" or page + 1 < len(TOOLS) else {}
        reply = {"result": {"tools": TOOLS[page : page + 1], **more}}
    elif method == "tools/call":
        text = json.dumps([given["name"], given["arguments"], os.environ.get("WORD"), sys.argv[2:]])
        reply = {"result": {"content": 7 if given["name"] == "garbled" else [{"type": "text", "text": text}]}}
    else:
        reply = {"error": {"code": -32601, "message": "no such method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
if mode == "lingers":
    time.sleep(120)
