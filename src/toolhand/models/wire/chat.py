"""Chat Completions requests, as OpenAI defined them and compatible servers bend them."""

from __future__ import annotations

from toolhand.messages import Assistant, Call, Json, Message, ToolResult, User
from toolhand.models.request import Brief
from toolhand.models.wire.chat_reader import ChatReader
from toolhand.models.wire.codec import Codec, dumps


class Chat(Codec):
    HISTORY = "messages"
    READER = ChatReader

    def path(self, stream: bool) -> str:
        return "/chat/completions"

    def fields(self, brief: Brief, stream: bool) -> Json:
        settings, vendor = self.target.settings, self.target.vendor
        fields = {
            "model": self.target.model,
            "max_completion_tokens" if vendor.completion_tokens else "max_tokens": settings.max_tokens,
            "temperature": settings.temperature,
            "reasoning_effort": settings.reasoning,
            "stream": stream or None,
            "stream_options": {"include_usage": True} if stream and vendor.stream_options else None,
            "tools": [{"type": "function", "function": spec} for spec in brief.tools] or None,
            "messages": [{"role": "system", "content": brief.system}] if brief.system else None,
        }
        return {key: value for key, value in fields.items() if value is not None}

    def items(self, messages: list[Message], previous: Message | None, binding: int) -> list[Json]:
        items: list[Json] = []
        for message in messages:
            if isinstance(message, ToolResult):
                items.append({"role": "tool", "tool_call_id": message.call_id, "content": message.content})
            elif isinstance(message, Assistant):
                items.append(self._assistant(message))
            elif isinstance(message, User):
                items.append({"role": "user", "content": message.content})
        return items

    def _assistant(self, reply: Assistant) -> Json:
        native = reply.native if reply.native and reply.native.origin == self.origin else None
        item = {"role": "assistant", "content": reply.content or None, **(native.payload if native else {})}
        if reply.calls:
            item["tool_calls"] = [self._call(call, native is not None) for call in reply.calls]
        return item

    def _call(self, call: Call, ours: bool) -> Json:
        function = {"name": call.name, "arguments": dumps(call.arguments).decode()}
        return {"id": call.id, "type": "function", "function": function, **((ours and call.native) or {})}


CODEC = Chat
