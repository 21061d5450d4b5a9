"""The scripted server. It keeps only the end of a request's body, and the last cue there picks a prebuilt reply."""

import asyncio
import re
import socket
import threading
from collections import defaultdict
from time import thread_time

from benchmarks.replies import plain, response
from benchmarks.row import Row

TAIL = 4096
SAMPLE = 200  # the most bodies that are sent again to learn what their bytes cost
NO_CUE = plain(400, '{"error": {"message": "The end of the request holds no cue that is in the script."}}')


class Server:
    """Serves each script under /NAME, from a thread."""

    def __init__(self) -> None:
        self.scripts: dict[bytes, dict[bytes, bytes]] = {}
        self.sizes: dict[bytes, list[int]] = defaultdict(list)  # of the bodies that each script was sent
        loop = asyncio.new_event_loop()
        listener = loop.run_until_complete(loop.create_server(lambda: _Connection(self), "127.0.0.1", backlog=16384))
        self._address = listener.sockets[0].getsockname()
        self.site = f"http://127.0.0.1:{self._address[1]}"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def load(self, name: bytes, row: Row, size: int) -> None:
        replies = row.script(size) if row.script else {}
        self.sizes[name] = []
        self.scripts[name] = {
            str(cue).encode(): response(reply, f"call_{number}", row.dialect, row.streamed)
            for number, (cue, reply) in enumerate(replies.items())
        }

    def cost_of_bytes(self, sizes: list[int]) -> float:
        """The CPU seconds that a bare socket needs for bodies of these sizes, above what it needs for empty ones."""
        if not sizes:
            return 0.0
        every = len(sizes) // SAMPLE + 1
        sample = sizes[every // 2 :: every]
        full, empty = (min(self._send(bodies) for _ in range(3)) for bodies in (sample, [0] * len(sample)))
        return max(0.0, full - empty) * len(sizes) / len(sample)

    def _send(self, sizes: list[int]) -> float:
        body = memoryview(b"x" * max(sizes))
        with socket.create_connection(self._address) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            began = thread_time()
            for size in sizes:
                connection.sendall(b"POST /sink/ HTTP/1.1\r\ncontent-length: %d\r\n\r\n" % size)
                connection.sendall(body[:size])
                connection.recv(TAIL)
            return thread_time() - began


class _Connection(asyncio.BufferedProtocol):
    _buffer = memoryview(bytearray(2**20))  # shared, since each read is dealt with before the next

    def __init__(self, server: Server) -> None:
        self._server = server
        self._kept = self._script = b""
        self._left: int | None = None  # of the body; None while the head is read

    def connection_made(self, transport) -> None:
        self._transport = transport

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        data = self._buffer[:nbytes]
        if self._left is None:
            self._kept += data
            if (end := self._kept.find(b"\r\n\r\n")) < 0:
                return
            head, data, self._kept = self._kept[:end], memoryview(self._kept)[end + 4 :], b""
            self._script = head.split(b"/", 2)[1]
            self._left = int(re.search(rb"(?i)content-length: *(\d+)", head)[1])
            self._server.sizes[self._script].append(self._left)
        self._kept = (self._kept + data[-TAIL:])[-TAIL:]
        self._left -= len(data)
        if not self._left:
            cue = self._kept.rpartition(b"@cue:")[2].partition(b"@")[0]
            self._kept, self._left = b"", None
            self._transport.write(self._server.scripts.get(self._script, {}).get(cue, NO_CUE))
