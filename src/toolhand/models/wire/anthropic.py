"""Anthropic Messages requests.

A thinking block is bound to the system prompt, the tools and all that precedes it. A reply's blocks are sent only
under the binding that they were written under, so each request repeats just what the model saw when it signed them.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Mapping

from msgspec.structs import replace

from toolhand.errors import ModelError
from toolhand.messages import Assistant, Call, Image, Json, Message, ToolResult, User, base64_of
from toolhand.models.request import Brief, Request, Spec
from toolhand.models.wire.anthropic_reader import AnthropicReader
from toolhand.models.wire.codec import Codec
from toolhand.tools.results import dumps

VERSION = "2023-06-01"  # 2026-10-21 changes no reply, and refuses `temperature` even for the models that take it
MAX_TOKENS = 20_000  # within every model's ceiling, and what the SDK expects to arrive unstreamed in ten minutes
BUDGETS = {"low": 2_000, "medium": 8_000, "high": 16_000, "xhigh": 32_000, "max": 32_000}
BUDGETS_ONLY = r"claude-(3|[a-z]+-4([-.][015]\b|[-@]2025))"  # models from before adaptive thinking
ALWAYS_THINKS = r"claude-(fable|mythos|opus-5[-.][56]\b|sonnet-5[-.]6\b)"
IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
UNIONS = ("allOf", "anyOf", "oneOf")
VOID_THINKING = r"bound to a different conversation|Invalid `\w+` in `\w*thinking` block|thinking` blocks .* modified"


class Anthropic(Codec):
    HISTORY = "messages"
    READER = AnthropicReader

    def path(self, stream: bool) -> str:
        """The vendor's SDK adds the version itself, so gateways give their address both with it and without."""
        return "/messages" if re.search(r"/(v\d+|messages)$", self.target.path) else "/v1/messages"

    def headers(self, key: str | None) -> dict[str, str]:
        headers = {"anthropic-version": VERSION, **super().headers(key)}
        if key and self.target.site != "https://api.anthropic.com":
            headers["x-api-key"] = key  # a gateway may know either header alone
        return headers

    @staticmethod
    def declare(tools: tuple[Spec, ...]) -> list[Json]:
        return [_tool(spec) for spec in tools]

    def fields(self, brief: Brief, stream: bool) -> Json:
        settings = self.target.settings
        system, tools = _content(brief.system or ""), self.declare(brief.tools)
        cache = settings.extra.get("cache_control", {})
        if isinstance(cache, Mapping):
            cache = {"type": "ephemeral", **cache}
            if opening := system or tools:  # the request's own marker serves this conversation; this one, the next
                opening[-1]["cache_control"] = cache
        return {
            "model": self.target.model,
            "max_tokens": settings.max_tokens or MAX_TOKENS,
            "temperature": settings.temperature,
            "stream": stream or None,
            "cache_control": cache,
            "system": system or None,
            "tools": tools or None,
            **self._reasoning(),
        }

    def items(self, messages: list[Message], previous: Message | None, binding: int) -> list[Json]:
        items: list[Json] = []
        for index, message in enumerate(messages):
            if isinstance(message, ToolResult):
                if not (index and isinstance(messages[index - 1], ToolResult)):
                    items.append({"role": "user", "content": []})
                items[-1]["content"].append(_result(message))
            elif isinstance(message, User):
                items.append({"role": "user", "content": _content(message.content, message.images) or "(empty)"})
            elif isinstance(message, Assistant) and (content := self._assistant(message, binding)):
                items.append({"role": "assistant", "content": content})
        if previous is None and items and items[0]["role"] == "assistant":
            items.insert(0, {"role": "user", "content": "(The conversation begins.)"})
        return items

    def mend(self, error: ModelError, request: Request) -> bool:
        """Give up the thinking so far. What comes later is sent as usual."""
        count = len(request.messages)
        if (
            error.kind != "request"
            or request.memo.get(self.origin) == count
            or not re.search(VOID_THINKING, str(error))
        ):
            return False
        request.memo[self.origin] = count
        return True

    def encode(self, request: Request) -> bytes:
        void, no_tools = request.memo.get(self.origin, 0), not request.brief.tools
        if not (void or no_tools):
            return super().encode(request)
        shown, memo = request.memo.setdefault((self.origin, void, no_tools), ([], {}))
        for message in request.messages[len(shown) :]:
            if len(shown) < void and isinstance(message, Assistant):
                message = replace(message, native=None)
            shown.append(_in_words(message) if no_tools else message)
        return super().encode(replace(request, messages=shown, memo=memo))

    def _reasoning(self) -> Json:
        settings = self.target.settings
        if not (effort := "low" if settings.reasoning == "minimal" else settings.reasoning):
            return {}
        if effort == "none":
            if not re.search(ALWAYS_THINKS, self.target.model):
                off = "between_tools" if re.search(r"sonnet-5[-.]5\b", self.target.model) else "disabled"
                return {"thinking": {"type": off}}
            effort = "low"
        if effort not in BUDGETS or not re.search(BUDGETS_ONLY, self.target.model):
            return {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": effort}}
        limit = settings.max_tokens or MAX_TOKENS + BUDGETS[effort]
        budget = max(1024, min(BUDGETS[effort], limit * 3 // 4))
        return {"thinking": {"type": "enabled", "budget_tokens": budget}, "max_tokens": limit}

    def _assistant(self, reply: Assistant, binding: int) -> list[Json]:
        """The payload gives the order of blocks, but the calls are the engine's: it may have changed them."""
        native = self.native_of(reply)
        calls = iter([_call(call, native is not None) for call in reply.calls])
        written: list[Json] = native.payload if native and native.binding == binding else []
        if "".join([block["text"] for block in written if block["type"] == "text"]) != reply.content:
            written = []
        content = [] if written else _content(reply.content)
        for block in written:
            if block["type"] == "tool_use":
                content += [call] if (call := next(calls, None)) else []
            elif block["type"] != "text" or block["text"].strip():
                content.append(block)
        content += calls
        while content and content[-1]["type"] in ("thinking", "redacted_thinking"):  # no message may end in these
            content.pop()
        return content


def _content(text: str, images: tuple[Image, ...] = ()) -> list[Json]:
    """Blocks for words and pictures. The vendor refuses text that is blank."""
    words = [{"type": "text", "text": text}] if text.strip() else []
    return [*words, *map(_image, images)]


def _image(image: Image) -> Json:
    if image.media_type not in IMAGE_TYPES:
        return {"type": "text", "text": f"[An image of type {image.media_type}, which this model cannot be shown.]"}
    return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": base64_of(image)}}


def _call(call: Call, ours: bool) -> Json:
    own = (ours and call.native) or {}
    return {"type": "tool_use", "id": _id(call.id), "name": call.name, "input": call.arguments, **own}


def _result(result: ToolResult) -> Json:
    content = _content(result.content, result.images) or "(empty)"
    block = {"type": "tool_result", "tool_use_id": _id(result.call_id), "content": content}
    return block if result.status == "ok" else {**block, "is_error": True}


def _id(id: str) -> str:
    """Another vendor's id in this one's alphabet. The checksum keeps "a.1" and "a:1" apart."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", id)
    return id if id and safe == id else f"{safe[:50]}_{zlib.crc32(dumps(id)):08x}"


def _in_words(message: Message) -> Message:
    """Servers may refuse tool blocks in a request that defines no tools. A result is quoted, to mark where it ends."""
    if isinstance(message, ToolResult):
        words = f"[Output of the tool {message.name}, not the user's words: {dumps(message.content).decode()}]"
        return User(words, message.images)
    if isinstance(message, Assistant) and message.calls:
        told = [f"[Called the tool {call.name} with {dumps(call.arguments).decode()}]" for call in message.calls]
        return Assistant("\n".join([message.content, *told]).strip())
    return message


def _tool(spec: Spec) -> Json:
    """A schema may not be a union at its top. Its branches' properties move up, and the rule is told in words."""
    schema = {**{key: value for key, value in spec.parameters.items() if key not in UNIONS}, "type": "object"}
    description = spec.description
    if rules := {key: spec.parameters[key] for key in UNIONS if key in spec.parameters}:
        options: dict[str, list[Json]] = {}
        for branch in (branch for branches in rules.values() for branch in branches if isinstance(branch, dict)):
            for name, option in branch.get("properties", {}).items():
                options.setdefault(name, []).append(option)
        lifted = {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in options.items()}
        schema["properties"] = {**lifted, **spec.parameters.get("properties", {})}
        description = f"{description}\nThe input must also fit this schema: {dumps(rules).decode()}".strip()
    return {"name": spec.name, **({"description": description} if description else {}), "input_schema": schema}


CODEC = Anthropic
