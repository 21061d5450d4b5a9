"""Chat Completions from the server's side: read a request, and write its answer whole or as a stream."""

from __future__ import annotations

import asyncio
import os
import time
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from toolhand.errors import UsageError
from toolhand.messages import Json, Message, Usage, User
from toolhand.prompts import read_history
from toolhand.serving.asgi import Refusal, Send, send_json

MAX_MESSAGES = 10_000
MAX_CALLS = 1000  # in one message of the history
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # or nginx holds the pieces back
]


class _StreamOptions(Struct):
    include_usage: bool | None = None


class _Body(Struct):
    messages: Annotated[list[Json], Meta(min_length=1, max_length=MAX_MESSAGES)]
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    n: int | None = None
    tools: list[Any] | None = None
    functions: list[Any] | None = None
    response_format: Json | None = None


class Chat(Struct, frozen=True):
    history: tuple[Message, ...]
    prompt: User
    stream: bool
    include_usage: bool


def read_chat(data: bytes) -> Chat:
    try:
        body = msgspec.json.decode(data, type=_Body)
        _check_offered(body)
        if any(len(message.get("tool_calls") or ()) > MAX_CALLS for message in body.messages):
            raise ValueError(f"a message has more than {MAX_CALLS} tool_calls")
        *history, prompt = read_history(body.messages) or [None]
    except UsageError as error:
        raise Refusal(400, "invalid_messages", str(error)[:1000]) from None
    except (msgspec.DecodeError, ValueError, TypeError, RecursionError) as error:
        raise Refusal(400, "invalid_request", f"This is not a Chat Completions request: {error!s:.300}.") from None
    if not (isinstance(prompt, User) and prompt.content.strip() and read_history(body.messages[-1:]) == (prompt,)):
        raise Refusal(400, "invalid_messages", "The last message must be the user's, and not empty.")
    include_usage = body.stream_options and body.stream_options.include_usage
    return Chat(tuple(filter(None, history)), prompt, bool(body.stream), bool(include_usage))


def _check_offered(body: _Body) -> None:
    if body.tools or body.functions:
        problem = "This agent runs its own tools on the server, and cannot call yours. Leave `tools` out."
    elif body.n not in (None, 1):
        problem = "Each answer is a run with its own side effects, so `n` must be 1. Send separate requests."
    elif body.response_format and body.response_format.get("type") != "text":
        problem = "The agent's output_type decides the form of its answers. Leave `response_format` out."
    else:
        return
    raise Refusal(400, "unsupported_parameter", problem)


class Reply:
    """A stream opens only when it has something to send, so that an early failure still gets its status."""

    def __init__(self, send: Send, chat: Chat, model: str) -> None:
        self._send, self._chat = send, chat
        self._head: Json = {
            "id": f"chatcmpl-{os.urandom(12).hex()}",
            "object": "chat.completion.chunk" if chat.stream else "chat.completion",
            "created": int(time.time()),
            "model": model,
            **({"usage": None} if chat.include_usage else {}),
        }
        self._open = False
        self._writing = asyncio.Lock()

    async def say(self, text: str) -> None:
        await self._write(self._chunk({"content": text}))

    async def keep_alive(self, seconds: float) -> None:
        """Until cancelled, send comments, which clients skip and proxies count as traffic."""
        while True:
            await asyncio.sleep(seconds)
            await self._write(b": keep-alive\n\n")

    async def finish(self, text: str, reason: str, usage: Usage) -> None:
        spent = {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens + usage.output_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        }
        if self._chat.stream:
            counted = _event({**self._head, "choices": [], "usage": spent}) if self._chat.include_usage else b""
            await self._write(self._chunk({}, reason) + counted + b"data: [DONE]\n\n", more=False)
        else:
            message = {"role": "assistant", "content": text, "refusal": None}
            choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": reason}
            await send_json(self._send, {**self._head, "choices": [choice], "usage": spent})

    async def fail(self, refusal: Refusal) -> None:
        await (self._write(_event(refusal.body), more=False) if self._open else refusal.send(self._send))

    def _chunk(self, delta: Json, reason: str | None = None) -> bytes:
        return _event({**self._head, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})

    async def _write(self, data: bytes, *, more: bool = True) -> None:
        async with self._writing:
            if not self._open:
                await self._send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
                self._open, data = True, self._chunk({"role": "assistant", "content": ""}) + data
            await self._send({"type": "http.response.body", "body": data, "more_body": more})


def _event(value: Json) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(value)
