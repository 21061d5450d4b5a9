"""Replies in OpenAI's Responses format. A plain reply is read as a stream's last event, so the two cannot disagree.

A stream tells each item three times: in deltas, when the item is done, and in the last event. Compatible servers
leave out any of these, so each telling adds only what has not been heard.
"""

from __future__ import annotations

import re
from collections import defaultdict, deque
from typing import Any

import msgspec
from msgspec import Struct

from toolhand.errors import ModelError
from toolhand.events import Thought
from toolhand.messages import Assistant, Call, Finish, Json, Native, Usage
from toolhand.models.request import Part
from toolhand.models.wire.codec import Reader, decoder_of, ended_early, loads, once_each
from toolhand.models.wire.failures import failure
from toolhand.protocols.calls import read_calls
from toolhand.tools.results import dumps, encodable

DELTAS = {
    "response.output_text.delta": "message",
    "response.refusal.delta": "message",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.function_call_arguments.delta": "function_call",
}
WHOLES = {
    "response.output_text.done": "message",
    "response.refusal.done": "message",
    "response.function_call_arguments.done": "function_call",
}
ENDS = ("response.completed", "response.incomplete", "response.failed")
KNOWN = {*DELTAS, *WHOLES, *ENDS, "response.output_item.added", "response.output_item.done"}
LASTING_ERRORS = r"invalid_|image|_policy|data_residency"  # codes of failures that another try would repeat
BREAK = "\n\n"


class _Text(Struct, gc=False):
    type: str | None = None
    text: str | None = None
    refusal: str | None = None


class _Item(Struct, gc=False):
    type: str
    id: str | None = None
    status: str | None = None
    phase: str | None = None
    content: str | list[_Text] | None = None
    summary: list[_Text] | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None

    def text(self) -> str:
        content = [_Text(text=self.content)] if isinstance(self.content, str) else self.content or []
        if self.type == "reasoning":
            return BREAK.join([part.text for part in self.summary or content if part.text])
        return "".join([part.text or part.refusal or "" for part in content])


class _Details(Struct, gc=False):
    reason: str | None = None
    cached_tokens: int | None = None


class _Usage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _Details | None = None


class _Response(Struct, gc=False):
    status: str | None = None
    output: list[Json] | None = None
    incomplete_details: _Details | None = None
    usage: _Usage | None = None
    error: Any = None


class _Envelope(Struct, gc=False):
    type: str = ""
    error: Any = None


class _Event(_Envelope, gc=False):
    delta: str | None = None
    item_id: str | None = None
    output_index: int | None = None
    summary_index: int | None = None
    text: str | None = None
    refusal: str | None = None
    arguments: Any = None
    item: Json | None = None
    response: _Response | None = None


def source(item: Json) -> str:
    """What ties a call to the item that it was read from, whatever becomes of its id."""
    return f"{item.get('id')} {item.get('call_id')}"


def text_of(item: Json) -> str:
    return _read(item)[1].text()


def _read(item: Json | None) -> tuple[Json, _Item]:
    """An item as values that any store can hold, and the fields that we need of it."""
    try:
        data = dumps(item)
        plain = loads(data, decoder_of(dict))
    except RecursionError:
        raise ModelError("The reply is nested too deeply to read.", kind="too_large") from None
    if isinstance(kind := plain.get("type"), str) and kind not in DELTAS.values():
        return plain, _Item(kind)
    return plain, loads(data, decoder_of(_Item))


def _failure(error: Any) -> ModelError:
    if isinstance(error, dict) and re.search(LASTING_ERRORS, str(error.get("code"))):
        error = {"status_code": 400, **error}
    return failure(200, {"error": error or "The model failed in mid-reply."})


class _Draft:
    """One output item. `written` is the server's own record of it, once that is whole."""

    __slots__ = ("calls", "closed", "index", "item", "paragraph", "pieces", "written")

    def __init__(self, item: _Item, index: int | None) -> None:
        self.item, self.index, self.closed = item, index, False
        self.pieces: list[str] = []
        self.paragraph: int | None = None
        self.calls: list[Call] = []
        self.written: Json | None = None

    def heard(self) -> str:
        return encodable("".join(self.pieces))


class ResponsesReader(Reader):
    def __init__(self, origin: str, binding: int) -> None:
        super().__init__(origin, binding)
        self._drafts: list[_Draft] = []
        self._by_place: dict[str | int | None, _Draft] = {}  # by id and by index; None is the latest
        self._speaker: _Draft | None = None  # the message that text was last heard from
        self._finish: Finish = "stop"
        self._told = 0  # how many drafts have had their calls passed on
        self._usage: _Usage | None = None  # set by the last event

    def body(self, data: bytes) -> list[Part]:
        response: _Response = loads(data, decoder_of(_Response))
        if response.output is None and not response.error:
            raise failure(200, data)
        parts: list[Part] = []
        self._end(response, "completed", parts)
        return parts

    def events(self, payloads: list[bytes]) -> list[Part]:
        parts: list[Part] = []
        decoder = decoder_of(_Event)
        for payload in payloads:
            if self.done or payload == b"[DONE]":
                self.done = True
                break
            try:
                event: _Event = loads(payload, decoder)
            except ModelError:  # an event that we do not know may use our fields' names for other things
                envelope: _Envelope = loads(payload, decoder_of(_Envelope))
                if envelope.type in KNOWN:
                    raise
                event = _Event(envelope.type, envelope.error)
            if kind := DELTAS.get(event.type):
                self._delta(kind, event, event.delta, parts)
            elif event.type == "error" or (event.error and not event.type):
                raise _failure(event.error or loads(payload, decoder_of(dict)))
            elif event.type in KNOWN:
                self._event(event, parts)
        return parts

    def reply(self, requests: int) -> Assistant:
        if (usage := self._usage) is None:
            raise ended_early()
        said = [(d.item.phase, text) for d in self._drafts if d.item.type == "message" and (text := d.heard())]
        answer = [text for phase, text in said if phase != "commentary"] or [text for _, text in said]
        cached = (usage.input_tokens_details or _Details()).cached_tokens
        written = [draft.written for draft in self._drafts]
        return Assistant(
            BREAK.join(answer),
            once_each([call for draft in self._drafts for call in draft.calls]),
            self._finish,
            Usage(requests, usage.input_tokens or 0, usage.output_tokens or 0, cached or 0),
            Native(self.origin, written, self.binding) if all(written) else None,
        )

    def _event(self, event: _Event, parts: list[Part]) -> None:
        if event.type in ENDS:
            self._end(event.response or _Response(), event.type.removeprefix("response."), parts)
        elif (kind := WHOLES.get(event.type)) == "function_call":
            if not (draft := self._find(kind, event.item_id, event.output_index)).closed:
                draft.item.arguments = event.arguments
        elif kind:
            if not self._find(kind, event.item_id, event.output_index).pieces:
                self._delta(kind, event, event.text or event.refusal, parts)
        else:
            written, item = _read(event.item)
            if event.type == "response.output_item.added":
                last = self._by_place.get(event.output_index)
                if not (item.call_id and last and not last.closed and last.item == item):  # else announced twice
                    self._begin(item, event.output_index)
                return
            draft = self._find(item.type, item.id, event.output_index)
            if draft.closed and (draft.index, draft.item.call_id) != (event.output_index, item.call_id):
                draft = self._begin(item, event.output_index)  # another item under the same id
            if item.type != "function_call" or item.status != "in_progress":
                self._close(draft, written, item, parts)
            elif not draft.closed:
                draft.item = item  # only the last event can say whether it is whole

    def _begin(self, item: _Item, index: int | None) -> _Draft:
        draft = self._by_place[item.id] = self._by_place[index] = self._by_place[None] = _Draft(item, index)
        self._drafts.append(draft)
        return draft

    def _find(self, kind: str, id: str | None, index: int | None) -> _Draft:
        """Servers leave out the id or the index, repeat either, or change the id from one event to the next."""
        placed = self._by_place.get(index)
        if placed and placed.item.type != kind:
            placed = None
        if placed and placed.item.id == id and (id or index is not None):
            return placed
        if id and (named := self._by_place.get(id)) and named.item.type == kind:
            return named
        return placed if placed and not placed.closed else self._begin(_Item(kind, id), index)

    def _delta(self, kind: str, event: _Event, text: str | None, parts: list[Part]) -> None:
        if not text or (draft := self._find(kind, event.item_id, event.output_index)).closed:
            return
        if event.summary_index != draft.paragraph:
            draft.paragraph, text = event.summary_index, BREAK * bool(draft.pieces) + text
        if event.type.startswith("response.refusal"):
            self._finish = "refusal"
        self._hear(draft, text, parts)

    def _hear(self, draft: _Draft, text: str, parts: list[Part]) -> None:
        draft.pieces.append(text)
        if draft.item.type == "message":
            if self._speaker is not draft:
                parts += [BREAK] * bool(self._speaker)
                self._speaker = draft
            parts.append(text)
        elif draft.item.type == "reasoning":
            parts.append(Thought(text))

    def _close(self, draft: _Draft, written: Json | None, item: _Item, parts: list[Part]) -> None:
        """Take an item's first whole telling. With no `written`, the server never gave one."""
        if item.status == "incomplete" and item.type in DELTAS.values() and self._finish == "stop":
            self._finish = "length"
        if draft.closed:
            return
        begun, heard = draft.item, draft.heard()
        item.phase = item.phase or begun.phase
        draft.item, draft.written, draft.closed = item, written, True
        if item.type == "function_call":
            arguments = (written and item.arguments) or heard or begun.arguments or ""
            id, name = item.call_id or begun.call_id or item.id, item.name or begun.name
            calls, native = read_calls(id or "", name or "", arguments), {"source": source(written or {})}
            draft.calls = [msgspec.structs.replace(call, native=native) for call in calls]
            while self._finish == "stop" and self._told < len(self._drafts):  # in order, whichever ended first
                if not (ahead := self._drafts[self._told]).closed and ahead.item.type == "function_call":
                    break
                parts += ahead.calls
                self._told += 1
            return
        if isinstance(item.content, list) and any(part.type == "refusal" for part in item.content):
            self._finish = "refusal"
        if (text := item.text()).startswith(heard):
            if rest := text[len(heard) :]:
                self._hear(draft, rest, parts)
        elif text:
            draft.pieces = [text]
        elif item.type == "message":
            draft.written = None  # only the deltas hold its text

    def _end(self, response: _Response, ending: str, parts: list[Part]) -> None:
        status = response.status if response.status and ending == "completed" else ending
        if response.error or status == "failed":
            raise _failure(response.error)
        if status not in ("completed", "incomplete"):
            raise ended_early()
        reason = response.incomplete_details and response.incomplete_details.reason
        if (reason or status == "incomplete") and self._finish != "refusal":
            self._finish = "refusal" if reason == "content_filter" else "length"
        self.done, self._usage = True, response.usage or _Usage()
        told = [_read(item) for item in response.output or ()]
        drafts = self._match([item for _, item in told])
        for draft, (written, item) in zip(drafts, told, strict=True):
            self._close(draft, written, item, parts)
        if len(drafts) == len(self._drafts):
            self._drafts = drafts
        for draft in self._drafts:
            self._close(draft, None, draft.item, parts)

    def _match(self, items: list[_Item]) -> list[_Draft]:
        """The draft of each item in the last event. Some servers make up new ids there, and then order decides."""
        named = {(d.item.type, d.item.call_id or d.item.id): d for d in reversed(self._drafts)}
        found = [named.pop((item.type, item.call_id or item.id), None) for item in items]
        taken = set(found)
        spare: defaultdict[str, deque[_Draft]] = defaultdict(deque)
        for draft in self._drafts:
            if draft not in taken:
                spare[draft.item.type].append(draft)
        return [
            draft or (spare[item.type].popleft() if spare[item.type] else self._begin(item, None))
            for draft, item in zip(found, items, strict=True)
        ]
