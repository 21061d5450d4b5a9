"""Chat Completions replies. A plain reply is read as a stream of one event, so the two cannot disagree."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import groupby
from typing import Any, Literal

from msgspec import Struct, defstruct

from toolhand.events import Thought
from toolhand.messages import Assistant, Finish, Json, Native, Usage
from toolhand.models.request import Part
from toolhand.models.wire.chat_calls import Drafts, Fragment, Written
from toolhand.models.wire.codec import Reader, decoder_of, ended_early, loads
from toolhand.models.wire.failures import failure
from toolhand.tools.results import encodable

FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("length", "model_length", "max_tokens", "max_output_tokens"), "length"),
    "model_context_window_exceeded": "length",
    **dict.fromkeys(
        ("content_filter", "refusal", "safety", "sensitive", "recitation", "prohibited_content"), "refusal"
    ),
    **dict.fromkeys(("malformed_function_call", "function_call_filter"), "invalid"),
}
_MOST_OTHERS = 4  # after so many events that are more than text, a stream is not tried for bare text
BROKEN_OFF = ("error", "abort", "aborted", "cancelled", "timeout", "network_error", "insufficient_system_resource")


class _Piece(Struct, gc=False):
    type: str | None = None
    text: str | None = None
    refusal: str | None = None
    thinking: Any = None


class _Delta(Struct, gc=False):
    content: str | list[_Piece | str] | None = None
    tool_calls: list[Fragment] | None = None
    function_call: Written | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Json] | None = None
    extra_content: Json | None = None


class _Details(Struct, gc=False):
    cached_tokens: int | None = None


class _Usage(Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    cached_tokens: int | None = None
    prompt_tokens_details: _Details | None = None


class _Choice(Struct, gc=False):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None
    native_finish_reason: Any = None  # OpenRouter passes on the word of the server behind it
    usage: _Usage | None = None
    error: Any = None


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None
    object: Any = None
    message: Any = None  # with no choices, either of these is a complaint
    detail: Any = None


def _only(shape: type[Struct], **kept: Any) -> Any:
    """`shape`, but it refuses a value in any other of its fields."""
    fields = [(name, kept[name]) if name in kept else (name, None, None) for name in shape.__struct_fields__]
    return defstruct(shape.__name__, fields, kw_only=True, gc=False)


@cache
def _bare_text() -> Callable[[bytes], Any]:
    """Decodes an event that brings a piece of text and nothing else, as nearly all do. It refuses any other."""
    choice = _only(_Choice, delta=_only(_Delta, content=str))
    chunk = _only(_Chunk, choices=tuple[choice], object=Literal["chat.completion.chunk"])  # type: ignore[valid-type]
    return decoder_of(chunk).decode


class Habits(Struct):
    """What a server's streams have shown of it so far."""

    names_finish: bool | None = None


class ChatReader(Reader):
    def __init__(self, origin: str, binding: int, habits: Habits | None = None) -> None:
        super().__init__(origin, binding)
        self._habits = habits or Habits()
        self._text: list[str] = []
        self._drafts = Drafts()
        self._thoughts: dict[str, list[str]] = {}  # by the field that they came in, and must go back in
        self._details: list[Json] = []
        self._echo: Json = {}
        self._finish: Finish | None = None
        self._refused = False
        self._others = 0  # events that were more than text
        self._usage: _Usage | None = None

    def body(self, data: bytes) -> list[Part]:
        chunk = loads(data, decoder_of(_Chunk))
        if not chunk.choices:
            raise failure(200, data)
        parts: list[Part] = []
        self._chunk(chunk, data, parts, False)
        self.done, self._finish = True, self._finish or "stop"
        return parts

    def events(self, payloads: list[bytes]) -> list[Part]:
        parts: list[Part] = []
        decoder, bare = decoder_of(_Chunk), _bare_text()
        for payload in payloads:
            if self._others < _MOST_OTHERS:
                try:
                    text = bare(payload).choices[0].delta.content
                except (ValueError, RecursionError):
                    self._others += 1
                else:
                    if text:
                        self._text.append(text)
                        parts.append(text)
                    continue
            if payload[:6] == b"[DONE]":
                self.done = True
                break
            if payload != b"null":
                self._chunk(loads(payload, decoder), payload, parts, True)
        return parts

    def reply(self, requests: int) -> Assistant:
        if self._finish is None:
            # A proxy adds [DONE] to a stream that broke off, so that is enough only where no finish is ever named.
            trusted = self._habits.names_finish is False or self._drafts.whole()
            if self.done and self._habits.names_finish is None:
                self._habits.names_finish = False
            if not (self.done and trusted):
                raise ended_early()
        text = encodable("".join(self._text))
        finish = "refusal" if self._refused else self._finish or "stop"
        problem = "The server could not read your call." if finish == "invalid" else None
        native = Native(self.origin, self._to_echo(text), self.binding)
        return Assistant(text, self._drafts.read(), finish, self._spent(requests), native, problem)

    def _chunk(self, chunk: _Chunk, data: bytes, parts: list[Part], streamed: bool) -> None:
        if chunk.error or chunk.object == "error" or (not chunk.choices and (chunk.message or chunk.detail)):
            raise failure(200, data)
        self._usage = chunk.usage or self._usage
        if not chunk.choices:
            return
        choice = chunk.choices[0]
        if choice.finish_reason or choice.error:
            self._end(choice)
        # A stream's `message` after its deltas only sums them up.
        delta = choice.delta or (None if self._text or self._drafts else choice.message)
        if not streamed:
            delta = choice.message or delta
        if delta is None:
            return
        if thought := delta.reasoning_content or delta.reasoning:
            self._think("reasoning_content" if delta.reasoning_content else "reasoning", thought, parts)
        if content := delta.content:
            if type(content) is str:
                self._text.append(content)
                parts.append(content)
            else:
                self._pieces(content, parts)  # type: ignore[arg-type]
        if delta.refusal:
            self._pieces([_Piece(refusal=delta.refusal)], parts)
        if delta.reasoning_details:
            self._details += delta.reasoning_details
        if delta.extra_content:
            self._echo["extra_content"] = delta.extra_content
        if delta.tool_calls or delta.function_call:
            for fragment in delta.tool_calls or [Fragment(function=delta.function_call)]:
                parts += self._drafts.add(fragment, streamed=streamed)

    def _end(self, choice: _Choice) -> None:
        """Gateways repeat the finish, and a later "stop" does not take back an earlier "length"."""
        self._usage, self._habits.names_finish = choice.usage or self._usage, True
        for given in (choice.finish_reason, choice.native_finish_reason):
            reason = str(given).lower().partition(":")[0] if given else ""
            if choice.error or reason in BROKEN_OFF:
                raise failure(200, {"error": choice.error or f"The model broke off in mid-reply ({reason})."})
            if self._finish in (None, "stop"):
                self._finish = FINISHES.get(reason, "stop")

    def _pieces(self, pieces: list[_Piece | str], parts: list[Part]) -> None:
        for given in pieces:
            piece = _Piece(text=given) if isinstance(given, str) else given
            if piece.refusal:
                self._refused = True
                self._text.append(piece.refusal)
            elif piece.type in ("thinking", "reasoning"):
                inner = piece.thinking if isinstance(piece.thinking, list) else [piece.thinking or piece.text]
                texts = [item.get("text") if isinstance(item, dict) else item for item in inner]
                self._think("content", "".join(text for text in texts if isinstance(text, str)), parts)
            elif piece.text:
                self._text.append(piece.text)
                parts.append(piece.text)

    def _think(self, field: str, text: str, parts: list[Part]) -> None:
        if text:
            self._thoughts.setdefault(field, []).append(text)
            parts.append(Thought(encodable(text)))

    def _to_echo(self, text: str) -> Json:
        """The fields that go back with this reply."""
        echo = self._echo
        for field, pieces in self._thoughts.items():
            echo[field] = encodable("".join(pieces))
        if "content" in self._thoughts:  # Mistral's form
            thinking = {"type": "thinking", "thinking": [{"type": "text", "text": echo["content"]}]}
            echo["content"] = [thinking, {"type": "text", "text": text}] if text else [thinking]
        if self._details:
            echo["reasoning_details"] = _merged(self._details)
            echo.pop("reasoning", None)  # the same words, unsigned
        return echo

    def _spent(self, requests: int) -> Usage:
        if (usage := self._usage) is None:
            return Usage(requests)
        read = usage.prompt_tokens or 0
        written = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - read)  # some leave reasoning out
        cached = usage.prompt_tokens_details.cached_tokens if usage.prompt_tokens_details else usage.cached_tokens
        return Usage(requests, read, written, cached or 0)


def _merged(details: list[Json]) -> list[Json]:
    """OpenRouter streams each block of reasoning in pieces, the last of which has the signature."""
    blocks: list[Json] = []
    for (kind, _), group in groupby(details, lambda detail: (detail.get("type"), detail.get("index"))):
        if kind not in ("reasoning.text", "reasoning.summary"):
            blocks += group
            continue
        field, block, texts = kind.removeprefix("reasoning."), None, list[str]()
        for piece in group:
            block = (block or piece) | {key: value for key, value in piece.items() if value}
            texts.append(str(piece.get(field) or ""))
            if piece.get("signature"):
                blocks.append(block | {field: "".join(texts)})
                block, texts = None, []
        if block:
            blocks.append(block | {field: "".join(texts)})
    return blocks
