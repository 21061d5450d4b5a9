"""Chat Completions replies. A plain reply is read as a stream of one event, so the two cannot disagree."""

from __future__ import annotations

from functools import cache
from typing import Any

import msgspec
from msgspec import Struct

from toolhand.events import Thought
from toolhand.messages import Assistant, Call, Finish, Json, Native, Usage
from toolhand.models.request import Part
from toolhand.models.wire.codec import Reader, ended_early, loads
from toolhand.models.wire.failures import failure
from toolhand.protocols.calls import read_calls
from toolhand.tools.results import encodable

FINISHES: dict[str, Finish] = {"length": "length", "model_length": "length", "content_filter": "refusal"}


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: Any = None


class _Fragment(Struct, gc=False):
    index: int | None = None
    id: str | int | None = None
    function: _Function | None = None
    extra_content: Json | None = None


class _Delta(Struct, gc=False):
    content: str | list[Json] | None = None
    tool_calls: list[_Fragment] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Json] | None = None
    extra_content: Json | None = None


class _Choice(Struct, gc=False):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None
    error: Any = None


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: Json | None = None
    error: Any = None


@cache
def _decoder() -> msgspec.json.Decoder[_Chunk]:
    return msgspec.json.Decoder(_Chunk)


class _Draft:
    """A call whose fragments are still arriving."""

    __slots__ = ("arguments", "id", "name", "native")

    def __init__(self, id: str) -> None:
        self.id, self.name = id, ""
        self.arguments: list[Any] = []
        self.native: Json | None = None

    def read(self) -> list[Call]:
        whole = next((piece for piece in self.arguments if not isinstance(piece, str)), None)
        arguments = encodable("".join(self.arguments)) if whole is None else whole
        return read_calls(self.id, self.name, arguments, self.native)


class ChatReader(Reader):
    def __init__(self, origin: str, binding: int) -> None:
        super().__init__(origin, binding)
        self._text: list[str] = []
        self._drafts: list[_Draft] = []
        self._by_index: dict[int | None, _Draft] = {}
        self._echo: Json = {}
        self._reason: str | None = None
        self._usage: Json = {}

    def body(self, data: bytes) -> list[Part]:
        chunk = loads(data, _decoder())
        if not chunk.choices:
            raise failure(200, data)
        parts: list[Part] = []
        self._chunk(chunk, parts, whole=True)
        self._reason = self._reason or "stop"
        return parts

    def events(self, payloads: list[bytes]) -> list[Part]:
        parts: list[Part] = []
        decoder = _decoder()
        for payload in payloads:
            if payload == b"[DONE]":
                self.done = True
                break
            self._chunk(loads(payload, decoder), parts, whole=False)
        return parts

    def reply(self, requests: int) -> Assistant:
        if self._reason is None and not self.done:
            raise ended_early()
        usage = self._usage
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        return Assistant(
            encodable("".join(self._text)),
            tuple([call for draft in self._drafts for call in draft.read()]),
            FINISHES.get(self._reason or "", "stop"),
            Usage(requests, usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0, cached),
            Native(self.origin, self._echo, self.binding),
        )

    def _chunk(self, chunk: _Chunk, parts: list[Part], *, whole: bool) -> None:
        if chunk.error:
            raise failure(200, {"error": chunk.error})
        self._usage = chunk.usage or self._usage
        if not chunk.choices:
            return
        choice = chunk.choices[0]
        if choice.error or choice.finish_reason == "error":
            raise failure(200, {"error": choice.error or "The model failed in mid-reply."})
        self._reason = choice.finish_reason or self._reason
        if (delta := choice.delta or choice.message) is None:
            return
        if isinstance(delta.content, str) and delta.content:
            self._text.append(delta.content)
            parts.append(delta.content)
        if thought := delta.reasoning_content or delta.reasoning:
            parts.append(Thought(thought))
        for fragment in delta.tool_calls or ():
            self._fragment(fragment, whole)

    def _fragment(self, fragment: _Fragment, whole: bool) -> None:
        id, draft = str(fragment.id or ""), self._by_index.get(fragment.index)
        if whole or draft is None or (id and id != draft.id):
            draft = self._by_index[fragment.index] = _Draft(id)
            self._drafts.append(draft)
        if function := fragment.function:
            draft.name = function.name or draft.name
            if function.arguments is not None:
                draft.arguments.append(function.arguments)
