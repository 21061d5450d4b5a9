"""Serving one client over the process's standard streams."""

from __future__ import annotations

import asyncio
import json
import os
import re
import signal
import threading
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from typing import Any, BinaryIO

from mcp import types
from mcp.server.stdio import stdio_server

from toolhand.effects import Mailbox
from toolhand.mcp.server.service import Service
from toolhand.tools.gate import GRACE
from toolhand.tools.threads import Workers

MAX_LINE = 32 << 20


def claim_stdin() -> BinaryIO:
    """Take the real stdin. Whatever else reads it, in this process or a child, finds it empty."""
    stdin = os.fdopen(os.dup(0), "rb")
    with open(os.devnull, "rb") as empty:
        os.dup2(empty.fileno(), 0)
    return stdin


def serve(tools: Iterable[Any], name: str, stdin: BinaryIO, stdout: int) -> None:
    """Until stdin ends, or a signal to stop comes. The tools are closed afterwards."""
    asyncio.run(_serve(Service(tools, name, lambda context: ("stdio", True)), stdin, stdout))


async def _serve(service: Service, stdin: BinaryIO, stdout: int) -> None:
    loop = asyncio.get_running_loop()

    def stop() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(talking.cancel)

    async def talk() -> None:
        async with stdio_server(pipes, pipes) as (read, write):
            await service.sdk.run(read, write, service.sdk.create_initialization_options())

    def interrupt(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one ends a process whose tool hangs as it closes
        stop()

    pipes: Any = _Pipes(stdin, stdout, stop)
    talking = loop.create_task(talk())
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    try:
        with suppress(asyncio.CancelledError):
            await talking
    finally:
        await service.close()
        await pipes.drain()


class _Pipes:
    """The two files that the SDK talks through. Its own cannot be cancelled, and change threads thrice a call."""

    def __init__(self, stdin: BinaryIO, stdout: int, on_broken: Callable[[], None]) -> None:
        self._stdin, self._stdout, self._on_broken = stdin, stdout, on_broken
        self._lines: Mailbox[bytes] = Mailbox()
        self._writer = Workers(limit=1)

    async def __aiter__(self) -> AsyncIterator[str]:
        threading.Thread(target=self._read, name="toolhand-stdin", daemon=True).start()
        while True:
            for line in await self._lines.wait():
                if not line:
                    return
                yield line.decode(errors="replace")

    async def write(self, text: str) -> None:
        self._writer.submit(lambda: self._write(text))

    async def flush(self) -> None:
        """Writes are not buffered."""

    async def drain(self) -> None:
        done: Mailbox[None] = Mailbox(timeout=GRACE)
        self._writer.submit(lambda: done.put(None))
        await done.wait()

    def _read(self) -> None:
        with suppress(OSError):
            while line := self._stdin.readline(MAX_LINE + 1):
                if len(line) > MAX_LINE:
                    self._refuse(line)
                else:
                    self._lines.put(line)
        self._lines.put(b"")

    def _refuse(self, line: bytes) -> None:
        """Answer a request that is too long, by its id if that comes before its parameters."""
        found = re.search(rb'"id"\s*:\s*(-?[1-9]\d*|0|"[\w .:-]*")', line[:1000].partition(b'"params"')[0])
        error = {"code": types.INVALID_REQUEST, "message": f"A request may have {MAX_LINE >> 20} MiB. Send less."}
        reply = json.dumps({"jsonrpc": "2.0", "id": json.loads(found[1]) if found else None, "error": error})
        self._writer.submit(lambda: self._write(f"{reply}\n"))
        while line and not line.endswith(b"\n"):
            line = self._stdin.readline(1 << 20)

    def _write(self, text: str) -> None:
        data = memoryview(text.encode())
        try:
            while data:
                data = data[os.write(self._stdout, data) :]
        except OSError:
            self._on_broken()
