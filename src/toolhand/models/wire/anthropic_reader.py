"""Anthropic Messages replies. A plain reply's blocks are opened and closed as a stream's are, so the two agree."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from msgspec import Struct

from toolhand.errors import ModelError
from toolhand.events import Thought
from toolhand.messages import Assistant, Call, Finish, Json, Native, Usage
from toolhand.models.request import Part
from toolhand.models.wire.codec import Reader, decoder_of, ended_early, loads
from toolhand.models.wire.failures import failure
from toolhand.protocols.calls import read_calls
from toolhand.tools.literals import TooDeep, check_depth
from toolhand.tools.results import dumps, encodable

FINISHES: dict[str, Finish] = {  # any other reason makes the reply "invalid"
    "end_turn": "stop",
    "tool_use": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}
PROBLEMS = {
    "schema_enforcement_failed": "It did not fit the required schema.",
    "pause_turn": "The server paused it before it was finished.",
}
EVENTS = ("error", *(f"{of}_{step}" for of in ("message", "content_block") for step in ("start", "delta", "stop")))
CALL_FIELDS = ("type", "id", "name", "input")


class _Usage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None


class _Message(Struct, gc=False):
    content: list[Json] | None = None
    stop_reason: str | None = None
    stop_details: Json | None = None
    usage: _Usage | None = None
    error: Any = None


class _Delta(Struct, gc=False):
    type: str | None = None
    text: str | None = None
    partial_json: str | None = None
    thinking: str | None = None
    signature: str | None = None
    citation: Json | None = None
    stop_reason: str | None = None
    stop_details: Json | None = None


class _Event(Struct, gc=False):
    type: str | None = None
    index: int | None = None
    delta: _Delta | None = None
    content_block: Json | None = None
    message: _Message | str | None = None
    usage: _Usage | None = None
    error: Any = None


class _Block:
    """A content block. `pieces` are of its text, its thinking or its input, whichever it has."""

    __slots__ = ("calls", "citations", "fields", "pieces", "type")

    def __init__(self, fields: Json) -> None:
        self.fields, self.type = fields, _string(fields, "type")
        self.pieces: list[str] = []
        self.citations: list[Json] = []
        self.calls: list[Call] = []

    def close(self) -> None:
        fields, joined = self.fields, encodable("".join(self.pieces))
        if self.type in ("text", "thinking"):
            fields[self.type] = joined
        elif self.type == "tool_use":
            id, name = encodable(_string(fields, "id")), encodable(_string(fields, "name"))
            own = {key: value for key, value in fields.items() if key not in CALL_FIELDS and value is not None}
            self.calls = read_calls(id, name, joined or fields.get("input"), _storable(own) if own else None)
        elif joined:  # the input of a tool that the server runs
            with suppress(ModelError):
                fields["input"] = loads(joined.encode(), decoder_of(Json))
        if self.citations:
            fields["citations"] = self.citations

    def replay(self, whole: bool) -> list[Json]:
        """A call is only a place in the order. Of an unfinished reply, what may be incomplete is left out."""
        if self.type == "tool_use":
            return [{"type": "tool_use"} for _ in self.calls]
        sound = whole or self.type in ("text", "redacted_thinking") or self.fields.get("signature")
        return [_storable(self.fields)] if self.type and sound else []


class AnthropicReader(Reader):
    def __init__(self, origin: str, binding: int) -> None:
        super().__init__(origin, binding)
        self._blocks: list[_Block] = []
        self._open: dict[int | None, _Block] = {}
        self._reason: str | None = None
        self._details: Json = {}
        self._usage = dict.fromkeys(_Usage.__struct_fields__, 0)

    def body(self, data: bytes) -> list[Part]:
        message: _Message = loads(data, decoder_of(_Message))
        if message.error or message.content is None:
            raise failure(200, data)
        parts: list[Part] = []
        self._message(message, parts)
        self.done = True
        return parts

    def events(self, payloads: list[bytes]) -> list[Part]:
        parts: list[Part] = []
        decoder, open = decoder_of(_Event), self._open
        for payload in payloads:
            try:
                event: _Event = loads(payload, decoder)
            except ModelError:
                if loads(payload, decoder_of(Json)).get("type") in EVENTS:
                    raise
                continue  # an unknown event may use a known field's name for something else
            if event.type == "content_block_delta":
                delta, block = event.delta, open.get(event.index)
                if delta is None or block is None:
                    raise _malformed("a delta is empty, or belongs to no open block")
                if delta.text and block.type == "text":
                    block.pieces.append(delta.text)
                    parts.append(delta.text)
                else:
                    self._delta(block, delta, parts)
            else:
                self._event(event, payload, parts)
                if self.done:
                    break
        return parts

    def reply(self, requests: int) -> Assistant:
        if not (self.done and self._reason):
            raise ended_early()
        reason, blocks, usage = self._reason, self._blocks, self._usage
        finish = FINISHES.get(reason, "invalid")
        text = "".join([block.fields["text"] for block in blocks if block.type == "text"])
        plain = all(block.type in ("text", "tool_use") for block in blocks)  # then the neutral form loses nothing
        payload = [] if plain else [fields for block in blocks for fields in block.replay(finish == "stop")]
        calls = tuple([call for block in blocks for call in block.calls])
        if finish == "refusal" and not (text or calls):
            text = encodable(_string(self._details, "explanation"))
        cached = usage["cache_read_input_tokens"]
        taken = usage["input_tokens"] + usage["cache_creation_input_tokens"] + cached
        return Assistant(
            text,
            calls,
            finish,
            Usage(requests, taken, usage["output_tokens"], cached),
            Native(self.origin, payload, self.binding),
            PROBLEMS.get(reason, f"The server stopped it ({reason[:50]!r}).") if finish == "invalid" else None,
        )

    def _event(self, event: _Event, payload: bytes, parts: list[Part]) -> None:
        if event.type == "error" or event.error:
            raise failure(200, payload)
        if event.type == "content_block_start":
            self._start(event.index, event.content_block or {}, parts)
        elif event.type == "content_block_stop":
            self._stop(event.index, parts)
        elif event.type == "message_start" and isinstance(event.message, _Message):
            if self._blocks:  # a gateway began again, and joining the two replies could run a call twice
                raise ended_early()
            self._message(event.message, parts)
        elif event.type == "message_delta":
            self._totals(event.delta or _Delta(), event.usage)
        elif event.type == "message_stop":
            for index in list(self._open):
                self._stop(index, parts)
            self.done = True

    def _message(self, message: _Message, parts: list[Part]) -> None:
        for fields in message.content or ():
            self._start(None, fields, parts)
            self._stop(None, parts)
        self._totals(message, message.usage)

    def _totals(self, end: _Message | _Delta, usage: _Usage | None) -> None:
        self._reason, self._details = end.stop_reason or self._reason, end.stop_details or self._details
        for name in self._usage:  # a later count replaces an earlier one
            if (count := getattr(usage, name, None)) is not None:
                self._usage[name] = count

    def _start(self, index: int | None, fields: Json, parts: list[Part]) -> None:
        self._stop(index, parts)
        block = self._open[index] = _Block(fields)
        self._blocks.append(block)
        if block.type in ("text", "thinking") and (words := _string(fields, block.type)):
            block.pieces.append(words)
            parts.append(words if block.type == "text" else Thought(words))

    def _delta(self, block: _Block, delta: _Delta, parts: list[Part]) -> None:
        if block.type == "thinking":
            if delta.thinking:
                block.pieces.append(delta.thinking)
                parts.append(Thought(delta.thinking))
            if delta.signature:
                block.fields["signature"] = delta.signature
        elif block.type == "text":
            block.citations += [delta.citation] if delta.citation else []
        elif delta.partial_json:
            block.pieces.append(delta.partial_json)

    def _stop(self, index: int | None, parts: list[Part]) -> None:
        if block := self._open.pop(index, None):
            block.close()
            parts += block.calls


def _string(fields: Json, key: str) -> str:
    if not isinstance(value := fields.get(key), str | None):
        raise _malformed(f"{key} is not text")
    return value or ""


def _storable(fields: Json) -> Json:
    """Fields that can be encoded again, whatever the server put in them."""
    try:
        check_depth(fields)
    except TooDeep as error:
        raise ModelError(f"A block of the reply cannot be read: {error}.", kind="too_large") from None
    plain: Json = loads(dumps(fields), decoder_of(Json))
    return plain


def _malformed(fault: str) -> ModelError:
    return ModelError(f"The reply is not in the expected format ({fault}). Check format.", kind="protocol")
