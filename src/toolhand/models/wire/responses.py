"""Requests in OpenAI's Responses format. The server stores nothing, so each reply's items are sent back."""

from __future__ import annotations

import re
import zlib
from contextlib import suppress
from itertools import pairwise

import msgspec

from toolhand.errors import ModelError
from toolhand.messages import Assistant, Call, Image, Json, Message, ToolResult, User, data_url
from toolhand.models.request import Brief, Request, Spec
from toolhand.models.target import Target
from toolhand.models.wire.codec import Codec
from toolhand.models.wire.responses_reader import ResponsesReader, source, text_of
from toolhand.tools.results import dumps

UNREADABLE_REASONING = r"encrypted.content|of type 'reasoning'|required 'reasoning' item|id 'rs_\w*' not found"


class Responses(Codec):
    HISTORY = "input"
    READER = ResponsesReader

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._refused: set[str | None] = set()  # ids of reasoning items that the server would not take back
        self._needs_seal = False  # the server refused reasoning that it had not sealed, and would do so each turn

    def path(self, stream: bool) -> str:
        return "/responses"

    @staticmethod
    def declare(tools: tuple[Spec, ...]) -> list[Json]:
        # Left out, `strict` is on wherever it can be, and that makes optional arguments mandatory.
        return [{"type": "function", **msgspec.structs.asdict(spec), "strict": False} for spec in tools]

    def fields(self, brief: Brief, stream: bool) -> Json:
        settings = self.target.settings
        return {
            "model": self.target.model,
            "store": False,
            "max_output_tokens": settings.max_tokens,
            "temperature": settings.temperature,
            "reasoning": {"effort": settings.reasoning} if settings.reasoning else None,
            "stream": stream or None,
            "instructions": brief.system or None,
            "tools": self.declare(brief.tools) or None,
        }

    def items(self, messages: list[Message], previous: Message | None, binding: int) -> list[Json]:
        """`binding` is not needed: the server itself leaves out reasoning that no longer fits its history."""
        items: list[Json] = []
        for message in messages:
            if isinstance(message, ToolResult):
                output = _content(message.content, message.images)
                items.append({"type": "function_call_output", "call_id": _fit(message.call_id), "output": output})
            elif isinstance(message, Assistant):
                items += self._assistant(message)
            elif isinstance(message, User):
                items.append({"role": "user", "content": _content(message.content, message.images)})
        return items

    def mend(self, error: ModelError, request: Request) -> bool:
        """Reasoning that was sealed for another account, or not sealed at all, is left out from now on."""
        if error.kind != "request" or not re.search(UNREADABLE_REASONING, str(error), re.IGNORECASE):
            return False
        written = [item for m in request.messages if isinstance(m, Assistant) for item in self._written(m)]
        if not (ids := {item.get("id") for item in written if _is_reasoning(item)} - self._refused):
            return False
        self._refused |= ids
        self._needs_seal |= any(_is_reasoning(item) and not item.get("encrypted_content") for item in written)
        request.memo.clear()
        return True

    def _is_refused(self, reasoning: Json) -> bool:
        return reasoning.get("id") in self._refused or (self._needs_seal and not reasoning.get("encrypted_content"))

    def _written(self, reply: Assistant) -> list[Json]:
        return native.payload if (native := self.native_of(reply)) else []

    def _assistant(self, reply: Assistant) -> list[Json]:
        """The items as they were written, but for the calls, which may have been mended, split or dropped since."""
        if not (written := self._written(reply)):
            return [*_said(reply.content), *map(_call, reply.calls)]
        calls: dict[str | None, list[Call]] = {}
        for call in reply.calls:
            calls.setdefault((call.native or {}).get("source"), []).append(call)
        # The server takes reasoning only with the item that followed it, and an item's id only with its reasoning.
        intact = not any(
            _is_reasoning(item)
            and (self._is_refused(item) or (after["type"] == "function_call" and source(after) not in calls))
            for item, after in pairwise(written)
        )
        items: list[Json] = []
        for item in written:
            if item["type"] == "function_call":
                for index, call in enumerate(calls.pop(source(item), ())):
                    items.append(_call(call, item if intact and not index else None))
            elif intact:
                items.append(item)
            elif item["type"] == "message":
                items += _said(text_of(item), item.get("phase"))
        while items and _is_reasoning(items[-1]):
            items.pop()
        return items + [_call(call) for others in calls.values() for call in others]


def _is_reasoning(item: Json) -> bool:
    return bool(item["type"] == "reasoning")


def _said(text: str, phase: str | None = None) -> list[Json]:
    return [{"role": "assistant", "content": text, **({"phase": phase} if phase else {})}] if text else []


def _call(call: Call, written: Json | None = None) -> Json:
    arguments = dumps(call.arguments).decode()
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        if written and msgspec.json.decode(written["arguments"]) == call.arguments:
            arguments = written["arguments"]  # the model's own spelling, which the prompt cache holds
    ours = {"type": "function_call", "call_id": _fit(call.id), "name": call.name, "arguments": arguments}
    return (written or {}) | ours


def _fit(id: str) -> str:
    """A call's id may have 64 characters, and other servers write longer ones."""
    return id if len(id) <= 64 else f"{id[:56]}{zlib.crc32(dumps(id)):08x}"


def _content(text: str, images: tuple[Image, ...]) -> str | list[Json]:
    if not images:
        return text
    pictures = [{"type": "input_image", "image_url": data_url(image), "detail": "auto"} for image in images]
    return [{"type": "input_text", "text": text}, *pictures] if text else pictures


CODEC = Responses
