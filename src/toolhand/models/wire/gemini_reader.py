"""Gemini's replies. A plain reply has the shape of one event of a stream, and is read as one.

`Native.payload` lists the reply's parts other than calls. `Call.native` has the call's own "id" and
"thoughtSignature", if it came with them, and says "after" how many of those parts it stood.
"""

from __future__ import annotations

from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from toolhand.errors import ModelError
from toolhand.events import Thought
from toolhand.messages import Assistant, Call, Finish, Json, Native, Usage
from toolhand.models.request import Part
from toolhand.models.wire.codec import Reader, decoder_of, ended_early, loads
from toolhand.models.wire.failures import failure
from toolhand.protocols.calls import read_calls
from toolhand.tools.literals import TooDeep, check_depth
from toolhand.tools.results import encodable

PROBLEMS = {
    "MALFORMED_FUNCTION_CALL": "Its function call was malformed. Name one declared function, with JSON arguments.",
    "UNEXPECTED_TOOL_CALL": "It called a function that is not declared.",
    "TOO_MANY_TOOL_CALLS": "It made too many calls.",
    "MALFORMED_RESPONSE": "It was malformed.",
}
FILTERS = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "ESCALATION", "MODEL_ARMOR"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "PUP_LIMITED_DISABLED"),
)
FINISHES: dict[str, Finish] = {"STOP": "stop", "MAX_TOKENS": "length", "CONTINUATION": "length"}


class _Function(Struct, gc=False, rename="camel"):
    name: str | None = None
    args: Any = None
    id: str | None = None
    will_continue: bool | None = None
    partial_args: Any = None


class _Part(Struct, gc=False, rename="camel"):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    function_call: _Function | None = None
    # The work of Gemini's own tools, which `extra` can turn on, is only echoed.
    executable_code: Json | None = None
    code_execution_result: Json | None = None
    tool_call: Json | None = None
    tool_response: Json | None = None
    inline_data: Json | None = None
    file_data: Json | None = None


_PART_KEYS = _Part.__struct_encode_fields__


class _Content(Struct, gc=False):
    parts: list[_Part] | None = None


class _Candidate(Struct, gc=False, rename="camel"):
    content: _Content | None = None
    finish_reason: str | None = None
    finish_message: str | None = None
    index: int | None = None


class _Counts(Struct, gc=False, rename="camel"):
    prompt_token_count: int | None = None
    tool_use_prompt_token_count: int | None = None
    cached_content_token_count: int | None = None
    candidates_token_count: int | None = None
    thoughts_token_count: int | None = None


class _Feedback(Struct, gc=False, rename="camel"):
    block_reason: str | None = None


class _Chunk(Struct, gc=False, rename="camel"):
    candidates: list[_Candidate] | None = None
    usage_metadata: _Counts | None = None
    prompt_feedback: _Feedback | None = None
    error: Any = None


class GeminiReader(Reader):
    def __init__(self, origin: str, binding: int) -> None:
        super().__init__(origin, binding)
        self._text: list[str] = []
        self._calls: list[Call] = []
        self._echo: list[Json] = []
        self._open: list[str] = []  # unsigned pieces that will be echoed as one part
        self._thinking = False  # ... and whether they are thoughts
        self._reason = self._why = ""
        self._blocked = False
        self._counts = _Counts()

    def body(self, data: bytes) -> list[Part]:
        chunk = loads(data, decoder_of(_Chunk))
        parts: list[Part] = []
        self._chunk(chunk, parts)
        if not (chunk.candidates or self._blocked):
            raise failure(200, data)
        return parts

    def events(self, payloads: list[bytes]) -> list[Part]:
        parts: list[Part] = []
        decoder = decoder_of(_Chunk)
        for payload in payloads:
            if payload == b"[DONE]":  # Gemini just closes the stream, but gateways add this
                self.done = True
                break
            self._chunk(loads(payload, decoder), parts)
        return parts

    def reply(self, requests: int) -> Assistant:
        finish, counts = self._finish(), self._counts
        self._close()
        usage = Usage(
            requests,
            (counts.prompt_token_count or 0) + (counts.tool_use_prompt_token_count or 0),
            (counts.candidates_token_count or 0) + (counts.thoughts_token_count or 0),
            counts.cached_content_token_count or 0,
        )
        problem = f"{PROBLEMS[self._reason]} {self._why[:1000]}".rstrip() if finish == "invalid" else None
        native = Native(self.origin, self._echo, self.binding)
        return Assistant(encodable("".join(self._text)), tuple(self._calls), finish, usage, native, problem)

    def _finish(self) -> Finish:
        reason = self._reason
        if self._blocked or reason in FILTERS:
            return "refusal"
        if reason in FINISHES:
            return FINISHES[reason]
        if reason in PROBLEMS:
            return "invalid"
        if not reason:
            raise ended_early()
        problem = f"The model stopped before its reply was whole, for the reason {reason}. {self._why}".rstrip()
        raise ModelError(problem, kind="request" if reason == "MISSING_THOUGHT_SIGNATURE" else "truncated")

    def _chunk(self, chunk: _Chunk, parts: list[Part]) -> None:
        if chunk.error:
            raise failure(200, {"error": chunk.error})
        if (counts := chunk.usage_metadata) and (counts.prompt_token_count or counts.candidates_token_count):
            self._counts = counts
        if chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
            self._blocked = True
        for candidate in chunk.candidates or ():
            if candidate.index:
                continue
            for part in (candidate.content and candidate.content.parts) or ():
                if self._reason == "STOP" and (part.text or part.function_call):
                    self._reason = ""  # a reply that goes on must end again
                self._part(part, parts)
            reason = candidate.finish_reason
            if reason and reason != "FINISH_REASON_UNSPECIFIED" and self._reason in ("", "STOP"):  # bad news stands
                self._reason, self._why = encodable(reason.upper()), encodable(candidate.finish_message or "")
            break

    def _part(self, part: _Part, parts: list[Part]) -> None:
        if text := part.text:
            if part.thought:
                parts.append(Thought(text))
            else:
                parts.append(text)
                self._text.append(text)
            if not part.thought_signature or part.function_call:
                if self._thinking != bool(part.thought):
                    self._close()
                    self._thinking = not self._thinking
                self._open.append(text)
        if part.function_call:
            parts += self._call(part.function_call, part.thought_signature)
        elif part.thought_signature or text is None:  # a signed part is never joined to another
            echo = {key: value for key, value in zip(_PART_KEYS, astuple(part), strict=True) if value is not None}
            try:
                check_depth(echo)
            except TooDeep as error:
                raise ModelError(f"A part of the reply cannot be read: {error}.", kind="too_large") from None
            if echo.keys() - {"thought"}:
                if echo.keys() <= {"text", "thought", "thoughtSignature"}:
                    echo["text"] = encodable(text or "")
                self._close()
                self._echo.append(echo)

    def _call(self, function: _Function, signature: str | None) -> list[Call]:
        if function.will_continue or function.partial_args:
            raise ModelError("The server sent a call in pieces. Turn off streamed arguments.", kind="protocol")
        self._close()
        id = encodable(function.id or "")
        native = {key: value for key, value in (("id", id), ("thoughtSignature", signature)) if value}
        arguments = {} if function.args is None else function.args
        calls = read_calls(id, encodable(function.name or ""), arguments, {**native, "after": len(self._echo)})
        self._calls += calls
        return calls

    def _close(self) -> None:
        if self._open:
            text, self._open = encodable("".join(self._open)), []
            self._echo.append({"text": text, "thought": True} if self._thinking else {"text": text})
