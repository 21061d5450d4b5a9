"""What the codecs share: a request is encoded a piece at a time and only once, and JSON is read leniently."""

from __future__ import annotations

import json
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, ClassVar, TypeVar

import msgspec

from toolhand.errors import ModelError
from toolhand.memo import Rewindable
from toolhand.messages import Assistant, Call, Json, Message, Native
from toolhand.models.request import Brief, Part, Request, Spec
from toolhand.models.target import Target
from toolhand.models.wire.failures import failure
from toolhand.tools.results import dumps

T = TypeVar("T")


class Reader(ABC):
    """Reads one reply, from a whole body or from a stream's events. Each method may raise `ModelError`."""

    done = False  # the stream's last event has come

    def __init__(self, origin: str, binding: int) -> None:
        self.origin, self.binding = origin, binding  # for the reply's `Native`

    @abstractmethod
    def body(self, data: bytes) -> list[Part]:
        """Read a reply that was not streamed."""

    @abstractmethod
    def events(self, payloads: list[bytes]) -> list[Part]:
        """Read the data of some events. Gives text that is not empty, thoughts, and whole calls in their order."""

    @abstractmethod
    def reply(self, requests: int) -> Assistant:
        """The whole reply, which took `requests` requests. A stream that ended early is an error."""


class _History(Rewindable):
    """The messages that are encoded so far. One buffer, since joining a piece per turn costs more than its bytes."""

    def __init__(self) -> None:
        self.data = bytearray()
        self.marks = [(0, 0)]  # after each addition: how many messages, and how many bytes

    def add(self, items: list[Json], count: int) -> None:
        size = self.marks[-1][1]  # an addition that was interrupted may have left more
        self.data[size:] = b"," * bool(size) + dumps(items)[1:-1] if items else b""
        self.marks.append((count, len(self.data)))

    def rewind(self, count: int) -> None:
        while self.marks[-1][0] > count:
            self.marks.pop()
        del self.data[self.marks[-1][1] :]


class Codec(ABC):
    """One wire format, for one model."""

    HISTORY: ClassVar[str]  # the field that holds the messages
    READER: ClassVar[type[Reader]]

    def __init__(self, target: Target) -> None:
        self.target, self.origin = target, target.origin
        self.revision = 0  # to be raised when `fields` changes its mind

    @abstractmethod
    def path(self, stream: bool) -> str:
        """What follows the base URL."""

    def headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    @staticmethod
    @abstractmethod
    def declare(tools: tuple[Spec, ...]) -> list[Json]:
        """The value of a request's `tools`."""

    @abstractmethod
    def fields(self, brief: Brief, stream: bool) -> Json:
        """All of a request but its messages, which follow any items under `HISTORY`. None is never sent."""

    @abstractmethod
    def items(self, messages: list[Message], previous: Message | None, binding: int) -> list[Json]:
        """The wire form of messages that follow `previous`. A turn's results always come in one piece.

        A reply's signed reasoning is valid only if its `Native` has this codec's `origin` and this `binding`.
        """

    def mend(self, error: ModelError, request: Request) -> bool:
        """Change how the request is encoded, if that may cure the server's refusal. True asks again at once."""
        return False

    def encode(self, request: Request) -> bytes:
        head, binding = self._head(request)
        if (history := request.memo.get((self, binding))) is None:
            history = request.memo[self, binding] = _History()
        messages, count = request.messages, history.marks[-1][0]
        if count < len(messages):
            history.add(self.items(messages[count:], messages[count - 1] if count else None, binding), len(messages))
        return b"".join((head, history.data, b"]}"))

    def reader(self, request: Request) -> Reader:
        return self.READER(self.origin, self._head(request)[1])

    def native_of(self, reply: Assistant) -> Native | None:
        """A reply's own record, if this format and host wrote it."""
        return reply.native if reply.native and reply.native.origin == self.origin else None

    def _head(self, request: Request) -> tuple[bytes, int]:
        brief, key = request.brief, (self, request.stream, self.revision)
        head: tuple[bytes, int] | None = brief.memo.get(key)
        if head is None:
            ours = {name: value for name, value in self.fields(brief, request.stream).items() if value is not None}
            fields = _merged(ours, self.target.settings.extra)
            first = fields[self.HISTORY] = fields.pop(self.HISTORY, [])  # now the last field, which is left open
            head = brief.memo[key] = (
                dumps(fields)[:-2] + b"," * bool(first),
                zlib.crc32(dumps((brief.system, brief.tools))),
            )
        return head


def _merged(ours: Json, extra: Mapping[str, Any]) -> Json:
    """`extra` adds to our fields at any depth, and takes one away with None."""
    merged = dict(ours)
    for key, value in extra.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(merged.get(key), dict):
            merged[key] = _merged(merged[key], value)
        else:
            merged[key] = value
    return merged


@cache
def decoder_of(shape: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape)


def loads(data: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    """Decode a body or an event. Strings may hold lone surrogates, since servers split pairs between events."""
    try:
        return decoder.decode(data)
    except (ValueError, RecursionError):
        pass
    try:
        plain = json.loads(data.decode("utf-8-sig", "replace"), strict=False)
    except RecursionError:
        raise ModelError("The reply is nested too deeply to read.", kind="too_large") from None
    except ValueError:
        if data.lstrip()[:1] in (b"{", b""):
            raise ended_early() from None
        raise failure(200, data) from None
    try:
        value: T = msgspec.convert(plain, decoder.type, strict=False)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"The reply is not in the expected format ({error}). Check format.", kind="protocol") from None
    return value


def once_each(calls: Iterable[Call]) -> tuple[Call, ...]:
    """A call that comes again under the same id is the server's repeat. With no id or another, it is asked twice."""
    last: dict[str, Call] = {}
    kept = []
    for call in calls:
        before = last.get(call.id) if call.id else None
        if not before or (before.name, before.arguments, before.problem) != (call.name, call.arguments, call.problem):
            kept.append(call)
        last[call.id] = call
    return tuple(kept)


def ended_early() -> ModelError:
    return ModelError("The reply ended before it was whole.", kind="connection")
