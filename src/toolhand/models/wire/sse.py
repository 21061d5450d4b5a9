"""Server-sent events: bytes in, each event's data out, wherever the chunks were split."""

from __future__ import annotations


class EventStream:
    """Every format names its events inside their data, so only the data is kept. Keep-alives are dropped."""

    __slots__ = ("_after_cr", "_open", "_started")

    def __init__(self) -> None:
        self._open: list[bytes] = []  # the event that has not ended, in pieces, so that a huge one costs linear time
        self._after_cr = False
        self._started = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of the events that `chunk` completes. An empty chunk ends the stream, and any last event."""
        if not chunk:
            chunk = b"\n\n"
        elif self._after_cr or b"\r" in chunk:
            rest = chunk.removeprefix(b"\n") if self._after_cr else chunk
            self._after_cr = chunk.endswith(b"\r")
            if not (chunk := rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")):
                return []
        if self._open:
            if b"\n\n" not in chunk and not (chunk.startswith(b"\n") and self._open[-1].endswith(b"\n")):
                self._open.append(chunk)
                return []
            chunk = b"".join([*self._open, chunk])
        whole, ended, last = chunk.rpartition(b"\n\n")
        self._open = [last] if last else []
        if ended and not self._started:
            self._started, whole = True, whole.removeprefix(b"\xef\xbb\xbf")
        if whole.startswith(b"data: "):  # nearly every event is one line of data, and one split reads all of those
            lines = whole[6:].split(b"\n\ndata: ")
            if 10 not in b"".join(lines):  # a line feed
                return list(filter(None, lines))
        return [data for block in whole.split(b"\n\n") if (data := _data(block))]


def _data(block: bytes) -> bytes:
    if block[:6] == b"data: " and 10 not in block:
        return block[6:]
    if block.lstrip()[:1] == b"{":  # Gemini breaks off with a bare error body, and a proxy may pass one on
        return block
    if block[:6] == b"error:":  # llama.cpp's field for it
        return b'{"error":%b}' % block[6:]
    lines = block.split(b"\n")
    if b"event: ping" in lines:
        return b""
    return b"\n".join([line[5:].removeprefix(b" ") for line in lines if line[:5] == b"data:"])
