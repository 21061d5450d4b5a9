"""Chat Completions requests, as OpenAI defined them and compatible servers bend them."""

from __future__ import annotations

import re

from msgspec.structs import replace

from toolhand.errors import ModelError, UsageError
from toolhand.messages import Assistant, Call, Image, Json, Message, ToolResult, User, data_url
from toolhand.models.request import Brief, Request, Spec
from toolhand.models.target import Target
from toolhand.models.wire.chat_reader import ChatReader, Habits
from toolhand.models.wire.codec import Codec
from toolhand.tools.results import dumps

_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


class Chat(Codec):
    HISTORY = "messages"
    READER = ChatReader

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        if target.settings.extra.get("n") not in (None, 1):
            raise UsageError('A run follows one reply, so extra cannot ask for several with "n". Run it again instead.')
        self._vendor = target.vendor
        self._habits = Habits(names_finish=True if target.vendor.keys else None)

    def reader(self, request: Request) -> ChatReader:
        return ChatReader(self.origin, self._head(request)[1], self._habits)

    def path(self, stream: bool) -> str:
        return "/chat/completions"

    @staticmethod
    def declare(tools: tuple[Spec, ...]) -> list[Json]:
        return [{"type": "function", "function": spec} for spec in tools]

    def fields(self, brief: Brief, stream: bool) -> Json:
        settings, vendor, model = self.target.settings, self._vendor, self.target.model
        return {
            "model": model,
            "max_completion_tokens" if vendor.completion_tokens else "max_tokens": settings.max_tokens,
            "temperature": settings.temperature,
            "reasoning_effort": settings.reasoning,
            "stream": stream or None,
            "stream_options": {"include_usage": True} if stream and vendor.stream_options else None,
            "cache_control": {"type": "ephemeral"} if vendor.cache_control and "anthropic/" in model else None,
            "tools": self.declare(brief.tools) or None,
            "messages": [{"role": "system", "content": brief.system}] if brief.system else None,
        }

    def mend(self, error: ModelError, request: Request) -> bool:
        """A server that is not in the table may refuse one of the two fields that toolhand chose for itself."""
        if error.status not in (400, 422):
            return False
        if "stream_options" in str(error) and request.stream:
            field, vendor = "stream_options", replace(self._vendor, stream_options=False)
        elif re.search(r"max_tokens\b.*\buse\W+max_completion_tokens", str(error), re.IGNORECASE):
            field, vendor = "max_tokens", replace(self._vendor, completion_tokens=True)
        else:
            return False
        # Another thread may have made the change since this request left, so each conversation gets one more try.
        if field in self.target.settings.extra or (self, field) in request.memo:
            return False
        request.memo[self, field], self._vendor = True, vendor
        self.revision += 1
        return True

    def items(self, messages: list[Message], previous: Message | None, binding: int) -> list[Json]:
        items: list[Json] = []
        shown: list[Json] = []  # a result can hold only text, so a turn's images follow its last result
        role = previous.role if previous else None
        if isinstance(previous, ToolResult) and previous.images:
            role = "user"
        for message in messages:
            if shown and not isinstance(message, ToolResult):
                items, shown, role = [*items, *self._user(shown, "tool")], [], "user"
            if isinstance(message, ToolResult):
                items.append({"role": "tool", "tool_call_id": self._id(message.call_id), "content": message.content})
                if message.images:
                    shown += _parts(f"The images from {message.name} ({self._id(message.call_id)}):", message.images)
            elif isinstance(message, Assistant):
                items.append(self._assistant(message, binding))
            elif isinstance(message, User):
                content = _parts(message.content, message.images) if message.images else message.content
                items += self._user(content, role, message.correction)
            role = message.role
        return items + self._user(shown, "tool") if shown else items

    def _user(self, content: str | list[Json], after: str | None, correction: bool = False) -> list[Json]:
        """Some servers insist on a word from the assistant before each of the user's."""
        gap = (after == "tool" and not self._vendor.user_after_tool) or (after == "user" and correction)
        return [{"role": "assistant", "content": "…"}] * gap + [{"role": "user", "content": content}]

    def _assistant(self, reply: Assistant, binding: int) -> Json:
        native = self.native_of(reply)
        item: Json = {"role": "assistant", "content": reply.content or None}
        if native:
            item |= native.payload
            if native.binding != binding:
                item.pop("reasoning_details", None)  # Claude's signatures hold only for the history that they follow
        if reply.calls:
            item["tool_calls"] = calls = [self._call(call, native is not None) for call in reply.calls]
            if self._vendor.reasoning_content:
                item.setdefault("reasoning_content", "")
            if self._vendor.signatures and "extra_content" not in calls[0]:
                calls[0] |= _UNSIGNED
        return item

    def _call(self, call: Call, ours: bool) -> Json:
        function = {"name": call.name, "arguments": dumps(call.arguments).decode()}
        return {"id": self._id(call.id), "type": "function", "function": function, **((ours and call.native) or {})}

    def _id(self, id: str) -> str:
        """Another vendor's id, in a form that this one accepts."""
        if self._vendor.ids is None or re.fullmatch(self._vendor.ids, id):
            return id
        from hashlib import sha256

        return sha256(id.encode(errors="replace")).hexdigest()[:9]


def _parts(text: str, images: tuple[Image, ...]) -> list[Json]:
    pictures: list[Json] = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
    return [{"type": "text", "text": text}, *pictures] if text else pictures


CODEC = Chat
