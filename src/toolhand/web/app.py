"""The page's files, which hold no secret, and its API, which needs the token."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route

from toolhand.agent import Agent
from toolhand.errors import Conflict, StoreError, ToolhandError, UsageError
from toolhand.messages import image_type
from toolhand.serving.asgi import App, Message, Receive, Scope, Send
from toolhand.serving.guard import Guard
from toolhand.web.bench import Bench
from toolhand.web.room import Room

T = TypeVar("T")
WAIT = 1.0  # seconds for which a request for changes is held, and so holds up the server's exit
LISTED = 200
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
        b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"x-dns-prefetch-control", b"off"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class _About(Struct, kw_only=True, forbid_unknown_fields=True):
    conversation: str | None = None  # with none, it is about the bench


class _Changes(_About):
    epoch: str = ""
    version: int = 0


class _Say(Struct):
    conversation: str
    text: str


class _Answer(_About):
    id: str
    verdict: Literal["approve", "deny", "result"]
    result: str = ""


class _Try(Struct):
    name: str
    arguments: str  # JSON, as a model would write it


class _Image(_About):
    number: int


def app(agent: Agent, *, token: str, title: str) -> App:
    """The page for an agent. The caller closes the agent's tools."""
    if not token.strip():
        raise UsageError("The page needs a token, since it can run tools.")
    api = _Api(agent, title)
    calls = (api.about, api.conversations, api.changes, api.image, api.say, api.answer, api.resume, api.stop)
    routes = [Route(f"/{call.__name__}", call, methods=["POST"]) for call in (*calls, api.delete, api.attempt)]
    guarded = Guard(Starlette(routes=routes, exception_handlers={ToolhandError: _refuse}), token=token)
    site = Guard(Starlette(routes=[Mount("/api", guarded), *_files()], lifespan=api.lifespan), token="")

    async def with_headers(scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message["headers"], *_HEADERS]}
            await send(message)

        await site(scope, receive, sending)

    return with_headers


def _files() -> list[Route]:
    return [
        Route("/" + file.name.removesuffix("index.html"), Response(file.read_bytes(), media_type=kind), methods=["GET"])
        for file in (files("toolhand.web") / "static").iterdir()
        if (kind := _TYPES.get(file.name.rpartition(".")[2]))
    ]


class _Api:
    def __init__(self, agent: Agent, title: str) -> None:
        self._agent, self._title, self._bench = agent, title, Bench(agent)
        self._rooms: dict[str, Room] = {}

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        yield
        await asyncio.gather(*(room.stop() for room in [self._bench, *self._rooms.values()]))

    async def about(self, _: Request) -> Response:
        plan = self._agent._plan
        tools = [
            {
                "name": name,
                "description": function.description,
                "parameters": function.parameters,
                "mark": plan.guards.get(name) or ("observation" if function.mark.reads else "action"),
            }
            for name, function in plan.tools.functions.items()
        ]
        stored = self._agent._shelf.store is not None
        return _json({"title": self._title, "model": self._agent.model.name, "stored": stored, "tools": tools})

    async def conversations(self, _: Request) -> Response:
        listed = msgspec.to_builtins(await asyncio.to_thread(self._agent.conversations, LISTED))
        for each in listed:
            if (room := self._rooms.get(each["id"])) and room.running:
                each.update(status="running", updated=time.time())
        return _json(sorted(listed, key=lambda each: -each["updated"]))

    async def changes(self, request: Request) -> Response:
        asked = await _read(request, _Changes)
        room = self._room(asked.conversation)
        await room.look()
        await room.transcript.feed.wait(asked.epoch, asked.version, WAIT)
        return _json({**room.transcript.feed.changes(asked.epoch, asked.version), "clock": room.transcript.clock})

    async def image(self, request: Request) -> Response:
        asked = await _read(request, _Image)
        images = self._room(asked.conversation).transcript.images
        if not 0 <= asked.number < len(images):
            raise UsageError("This conversation has no such image.")
        return Response(images[asked.number], media_type=image_type(images[asked.number]))

    async def say(self, request: Request) -> Response:
        asked = await _read(request, _Say)
        await self._room(asked.conversation).say(asked.text)
        return _json({})

    async def answer(self, request: Request) -> Response:
        asked = await _read(request, _Answer)
        room, given = self._room(asked.conversation), {asked.id: asked.result}
        await (room.resume(results=given) if asked.verdict == "result" else room.resume(**{asked.verdict: asked.id}))
        return _json({})

    async def resume(self, request: Request) -> Response:
        await self._room((await _read(request, _About)).conversation).resume()
        return _json({})

    async def stop(self, request: Request) -> Response:
        await self._room((await _read(request, _About)).conversation).stop()
        return _json({})

    async def delete(self, request: Request) -> Response:
        await self._room((await _read(request, _About)).conversation).delete()
        return _json({})

    async def attempt(self, request: Request) -> Response:
        asked = await _read(request, _Try)
        await self._bench.attempt(asked.name, asked.arguments)
        return _json({})

    def _room(self, id: str | None) -> Room:
        if id is None:
            return self._bench
        if id not in self._rooms:
            self._rooms[id] = Room(self._agent, id)
        return self._rooms[id]


async def _read(request: Request, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(await request.body(), type=kind)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The request is malformed: {error}") from None


async def _refuse(_: Request, error: Exception) -> Response:
    status = 409 if isinstance(error, Conflict) else 503 if isinstance(error, StoreError) else 400
    return _json({"error": {"message": str(error)}}, status)


def _json(value: Any, status: int = 200) -> Response:
    return Response(json.dumps(value, separators=(",", ":")), status, media_type="application/json")
