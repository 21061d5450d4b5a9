"""An agent served as an endpoint, under 200 clients. The CPU time and the memory are the server's."""

import asyncio
import json
import re
import signal
import subprocess
import sys
import threading
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter, process_time

from benchmarks.row import Call, Row, Say, Skip, Trial, _peak, cue

CLIENTS = 200


def add(a: int, b: int) -> str:
    """Add two integers."""
    return cue(a + b)


def script(size: int) -> dict:
    return {"sum": Call("add", {"a": 19, "b": 23}), 42: Say(["It is", " 42."])}


def serve(url: str) -> None:
    """The server's process. It answers each line of its input with its CPU time and peak memory."""
    from toolhand import Agent, Model
    from toolhand.serving import openai, runner

    def report():
        for _ in sys.stdin:
            print(process_time(), _peak(), flush=True)
        signal.raise_signal(signal.SIGTERM)  # the trial has gone

    threading.Thread(target=report, daemon=True).start()
    runner.run(openai.app(Agent(Model("bench", base_url=url), [add]), token=""), "0")


async def load(port: int, count: int, streamed: bool) -> list[str]:
    """Bare sockets, since an SDK costs more than the server does."""
    body = json.dumps({"model": "any", "stream": streamed, "messages": [{"role": "user", "content": cue("sum")}]})
    request = f"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n\r\n{body}"
    turns, answers = iter(range(count)), []

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for _ in turns:
            writer.write(request.encode())
            length = re.search(rb"content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))
            reply = await (reader.readexactly(int(length[1])) if length else reader.readuntil(b"\r\n0\r\n\r\n"))
            answers.append("".join(re.findall(r'"content":"([^"]*)"', reply.decode())))
        writer.close()

    await asyncio.gather(*(client() for _ in range(min(CLIENTS, count))))
    return answers


def endpoint(trial: Trial) -> None:
    if not find_spec("uvicorn"):
        raise Skip("needs the web extra")
    command = [sys.executable, "-c", f"from benchmarks.rows.endpoint import serve; serve({trial.url!r})"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], text=True, **pipes) as server:

        def spent() -> list[float]:
            print(file=server.stdin, flush=True)
            return [*map(float, server.stdout.readline().split())]

        try:
            port = int(server.stderr.readline().rpartition(":")[2])
            threading.Thread(target=sys.stderr.writelines, args=(server.stderr,), daemon=True).start()
            asyncio.run(load(port, 2, trial.row.streamed))
            (before, _), began = spent(), perf_counter()
            answers = asyncio.run(load(port, trial.size, trial.row.streamed))
            wall, (after, peak) = perf_counter() - began, spent()
        finally:
            server.terminate()
            server.wait()
    trial.record(after - before, wall, int(peak), trial.size)
    trial.check(answers, ["It is 42."] * trial.size)
    trial.note("requests/s", trial.size / wall)


ROWS = [
    Row(f"endpoint/{name}", endpoint, (200, 2000), "request", script, streamed=name == "streamed")
    for name in ("plain", "streamed")
]
