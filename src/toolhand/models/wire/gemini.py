"""Requests to Gemini's generateContent."""

from __future__ import annotations

import re
from itertools import groupby
from urllib.parse import quote

from toolhand.messages import Assistant, Image, Json, Message, ToolResult, User, base64_of
from toolhand.models.request import Brief, Spec
from toolhand.models.wire.codec import Codec
from toolhand.models.wire.gemini_reader import GeminiReader
from toolhand.models.wire.gemini_schema import cleaned

SKIP_SIGNATURE = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="  # base64 of skip_thought_signature_validator
UNREADABLE = r"image/(?!(png|jpeg|webp|gif|heic|heif|avif|bmp|tiff)$)"
RESULT_MEDIA = ("image/png", "image/jpeg", "image/webp", "application/pdf")


class Gemini(Codec):
    HISTORY = "contents"
    READER = GeminiReader

    def path(self, stream: bool) -> str:
        folder, _, name = self.target.model.partition("/")
        if not name or folder not in ("models", "tunedModels"):
            folder, name = "models", self.target.model
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"/{folder}/{quote(name, safe='', errors='replace')}:{method}"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    @staticmethod
    def declare(tools: tuple[Spec, ...]) -> list[Json]:
        declarations = [
            {"name": spec.name, "description": spec.description, "parametersJsonSchema": cleaned(spec.parameters)}
            for spec in tools
        ]
        return [{"functionDeclarations": declarations}] if tools else []

    def fields(self, brief: Brief, stream: bool) -> Json:
        settings = self.target.settings
        config = {
            "maxOutputTokens": settings.max_tokens,
            "temperature": settings.temperature,
            "thinkingConfig": _thinking(settings.reasoning, self.target.model) if settings.reasoning else None,
        }
        fields = {
            "systemInstruction": brief.system and _turn("user", [{"text": brief.system}]),
            "tools": self.declare(brief.tools),
            "generationConfig": {key: value for key, value in config.items() if value is not None},
        }
        return {key: value for key, value in fields.items() if value}

    def items(self, messages: list[Message], previous: Message | None, binding: int) -> list[Json]:
        items: list[Json] = []
        for _, group in groupby(messages, type):
            results = []
            for message in group:
                if isinstance(message, ToolResult):
                    results.append(message)
                    continue
                if isinstance(message, User):
                    text = [{"text": message.content}] if message.content else []
                    items.append(_turn("user", [*text, *map(_inline, message.images)] or [{"text": "(empty)"}]))
                elif isinstance(message, Assistant) and (parts := self._reply(message)):
                    if message.calls and not isinstance(previous, User | ToolResult):
                        items.append(_turn("user", [{"text": "Go on."}]))  # calls may only follow a user's turn
                    items.append(_turn("model", parts))
                previous = message
            if results:
                items += self._results(results, previous)
                previous = results[-1]
        return items

    def _reply(self, reply: Assistant) -> list[Json]:
        """`content` and `calls` are the truth, since either may have changed after the reply was read."""
        echo: list[Json] = native.payload if (native := self.native_of(reply)) else []
        intact = "".join([part.get("text", "") for part in echo if not part.get("thought")]) == reply.content
        if not intact:
            echo = [{"text": reply.content}] if reply.content else []
        parts: list[Json] = []
        echoed = 0
        for index, (call, given) in enumerate(zip(reply.calls, self._given(reply), strict=True)):
            after = max(echoed, given.get("after", len(echo))) if intact else len(echo)
            parts += echo[echoed:after]
            echoed = after
            parts.append({"functionCall": {"name": call.name, "args": call.arguments, **_id(given)}})
            if signature := given.get("thoughtSignature", None if index else SKIP_SIGNATURE):
                parts[-1]["thoughtSignature"] = signature
        return parts + echo[echoed:]

    def _given(self, reply: Assistant) -> list[Json]:
        """What Gemini put on each call. Where one call became several, the first keeps its id and signature."""
        ours = self.native_of(reply)
        given: list[Json] = []
        seen: set[tuple[str, object]] = set()
        for call in reply.calls:
            fields = ((ours and call.native) or {}).items()
            given.append({key: value for key, value in fields if key == "after" or (key, value) not in seen})
            seen.update(fields)
        return given

    def _results(self, results: list[ToolResult], reply: Message | None) -> list[Json]:
        """One turn of responses, in the calls' order: without ids, nothing else matches them."""
        given = {}
        if isinstance(reply, Assistant):
            given = dict(zip([call.id for call in reply.calls], self._given(reply), strict=True))
        places = {id: place for place, id in enumerate(given)}
        media = () if re.search(r"\bgemini-[12]\b", self.target.model) else RESULT_MEDIA
        parts: list[Json] = []
        beside: list[Json] = []  # images that a response cannot hold
        for result in sorted(results, key=lambda result: places.get(result.call_id, 0)):
            said = {"output" if result.status == "ok" else "error": result.content}
            response = {"name": result.name, "response": said, **_id(given.get(result.call_id, {}))}
            if held := [_inline(image) for image in result.images if image.media_type in media]:
                response["parts"] = held
            if others := [_inline(image) for image in result.images if image.media_type not in media]:
                beside += [{"text": f"From the result of {result.name}:"}, *others]
            parts.append({"functionResponse": response})
        return [_turn("user", turn) for turn in (parts, beside) if turn]


def _thinking(reasoning: str, model: str) -> Json:
    """A level or, as models before Gemini 3 need, a budget of tokens."""
    if reasoning.lower() == "none" and re.search(r"\bgemini-([3-9]|.*latest)", model):
        reasoning = "low"  # these refuse a budget of 0, and most of them the level "minimal"
    if reasoning.lower() in ("none", "0"):
        return {"thinkingBudget": 0}
    if re.fullmatch(r"-1|[0-9]{1,9}", reasoning):
        return {"thinkingBudget": int(reasoning), "includeThoughts": True}
    return {"thinkingLevel": reasoning.upper(), "includeThoughts": True}


def _turn(role: str, parts: list[Json]) -> Json:
    return {"role": role, "parts": parts}


def _id(given: Json) -> Json:
    return {"id": given["id"]} if "id" in given else {}


def _inline(image: Image) -> Json:
    if re.match(UNREADABLE, image.media_type):
        return {"text": f"[An image of type {image.media_type}, which this model cannot be shown.]"}
    return {"inlineData": {"mimeType": image.media_type, "data": base64_of(image)}}


CODEC = Gemini
