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
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

from benchmarks.row import MAXRSS_UNIT, Row, Skip, Trial

REVISION = "2026-07-28"
TURN = 20  # calls to one server before the next, so that a busy moment of the machine slows them all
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


def text(reply: bytes) -> str:
    return json.loads(reply)["result"]["content"][0]["text"]


def usage(call) -> list[float]:
    return [*map(float, text(call("usage", request(0, "usage"))).split())]


def served(transport, trial: Trial) -> None:
    if not find_spec("mcp"):
        raise Skip("needs the mcp extra")
    commands = {"toolhand": ["-m", "toolhand", "serve", "tools.py"]}
    if trial.size > 5:  # a peer takes seconds to start, which a warm-up need not spend
        commands |= {package: ["-c", code] for package, code in PEERS.items() if find_spec(package)}
    bodies = [request(n, "add", a=n, b=1) for n in range(trial.size)]
    walls, replies = dict.fromkeys(commands, 0.0), {name: [] for name in commands}
    with TemporaryDirectory() as folder, ExitStack() as stack:
        Path(folder, "tools.py").write_text(TOOLS)
        servers = {name: stack.enter_context(transport(command, folder)) for name, command in commands.items()}
        for call, body in product(servers.values(), bodies[:TURN]):
            call("add", body)
        before = {name: usage(call)[0] for name, call in servers.items()}
        for start, (name, call) in product(range(0, trial.size, TURN), servers.items()):
            began = perf_counter()
            replies[name] += [call("add", body) for body in bodies[start : start + TURN]]
            walls[name] += perf_counter() - began
        after = {name: usage(call) for name, call in servers.items()}
    for name, (cpu, peak) in after.items():
        trial.check([*map(text, replies[name])], [str(n + 1) for n in range(trial.size)])
        if name == "toolhand":
            trial.record(cpu - before[name], walls[name], int(peak) * MAXRSS_UNIT, trial.size)
            trial.note("calls/s", trial.size / walls[name])
        else:
            trial.note(f"{name} calls/s", trial.size / walls[name])
            trial.note(f"{name} us/step", (cpu - before[name]) / trial.size * 1e6)


ROWS = [
    Row("served-stdio", partial(served, over_stdio), (200, 2000), "call"),
    Row("served-http", partial(served, over_http), (200, 2000), "call"),
]
