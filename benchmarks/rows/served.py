"""Calls a second to `toolhand serve`, beside the SDK's high-level server and FastMCP.

The client writes ready-made bytes, so that the server is what is measured. The row's CPU time is the server's.
"""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

from benchmarks.row import MAXRSS_UNIT, Row, Skip, Trial

REVISION = "2026-07-28"
TOOLS = """
def add(a: int, b: int) -> int:
    "Add two numbers."
    return a + b

def usage() -> str:
    "The server's CPU seconds and peak memory."
    import resource, time
    return f"{time.process_time()} {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}"
"""
PEER = """
import sys
from tools import add, usage
{make}
server.tool()(add), server.tool()(usage)
if sys.argv[1:]:
    import uvicorn
    uvicorn.run(server.{app}(), port=int(sys.argv[2]), log_level="warning")
else:
    server.run({quiet})
"""
PEERS = {
    "mcp": PEER.format(
        make="from mcp.server import MCPServer; server = MCPServer('bench', log_level='WARNING')",
        app="streamable_http_app",
        quiet="",
    ),
    "fastmcp": PEER.format(
        make="from fastmcp import FastMCP; server = FastMCP('bench')", app="http_app", quiet="show_banner=False"
    ),
}


def request(id: int, name: str, **arguments) -> bytes:
    meta = {"io.modelcontextprotocol/protocolVersion": REVISION, "io.modelcontextprotocol/clientCapabilities": {}}
    params = {"name": name, "arguments": arguments, "_meta": meta}
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).encode()


@contextmanager
def started(command: list[str], folder: str):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, *command], cwd=folder, **pipes) as server:
        try:
            yield server
        finally:
            server.kill()


@contextmanager
def over_stdio(command: list[str], folder: str):
    def call(name: str, body: bytes) -> bytes:
        server.stdin.write(body + b"\n")
        server.stdin.flush()
        return server.stdout.readline()

    with started(command, folder) as server:
        yield call


@contextmanager
def over_http(command: list[str], folder: str):
    def call(name: str, body: bytes) -> bytes:
        link.sendall(f"{head}Mcp-Name: {name}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
        fields = dict(line.lower().partition(b":")[::2] for line in iter(replies.readline, b"\r\n"))
        return replies.read(int(fields[b"content-length"]))

    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = spare.getsockname()
    head = (
        f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{address[1]}\r\nContent-Type: application/json\r\n"
        f"Accept: application/json, text/event-stream\r\nMcp-Protocol-Version: {REVISION}\r\nMcp-Method: tools/call\r\n"
    )
    with started([*command, "--http", str(address[1])], folder) as server, ExitStack() as stack:
        while (link := stack.enter_context(socket.socket())).connect_ex(address):
            if server.poll() is not None:
                raise RuntimeError(f"{command} ended before it listened")
            link.close()
            sleep(0.05)
        replies = stack.enter_context(link.makefile("rb"))
        yield call


def measure(trial: Trial, transport, command: list[str], folder: str) -> tuple[float, float, int]:
    """The server's CPU seconds, the seconds that passed, and its peak memory."""

    def text(reply: bytes) -> str:
        return json.loads(reply)["result"]["content"][0]["text"]

    bodies = [request(n, "add", a=n, b=1) for n in range(trial.size)]
    with transport(command, folder) as call:
        for body in bodies[:20]:
            call("add", body)
        before = text(call("usage", request(0, "usage"))).split()
        began = perf_counter()
        replies = [call("add", body) for body in bodies]
        wall = perf_counter() - began
        after = text(call("usage", request(0, "usage"))).split()
    trial.check([*map(text, replies)], [str(n + 1) for n in range(trial.size)])
    return float(after[0]) - float(before[0]), wall, int(after[1]) * MAXRSS_UNIT


def served(transport, trial: Trial) -> None:
    if not find_spec("mcp"):
        raise Skip("needs the mcp extra")
    with TemporaryDirectory() as folder:
        Path(folder, "tools.py").write_text(TOOLS)
        cpu, wall, peak = measure(trial, transport, ["-m", "toolhand", "serve", "tools.py"], folder)
        trial.record(cpu, wall, peak, trial.size)
        trial.note("calls/s", trial.size / wall)
        for package, code in PEERS.items():
            if find_spec(package) and trial.size > 5:  # a peer takes seconds to start, which a warm-up need not spend
                cpu, wall, _ = measure(trial, transport, ["-c", code], folder)
                trial.note(f"{package} calls/s", trial.size / wall)
                trial.note(f"{package} us/step", cpu / trial.size * 1e6)


ROWS = [
    Row("served-stdio", partial(served, over_stdio), (200, 2000), "call"),
    Row("served-http", partial(served, over_http), (200, 2000), "call"),
]
