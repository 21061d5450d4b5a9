"""An agent as a Chat Completions endpoint: the routes, and the life of a request."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any

from toolhand.agent import Agent
from toolhand.errors import UsageError
from toolhand.result import Result
from toolhand.serving.asgi import App, Receive, Refusal, Scope, Send, lifespan, send_json
from toolhand.serving.attempt import Attempt, log
from toolhand.serving.completions import Reply, read_chat
from toolhand.serving.guard import MAX_BODY, Guard
from toolhand.serving.retries import Retries, attempt_number


def app(
    agent: Agent | Callable[[], Agent],
    *,
    name: str = "toolhand",
    token: str | None = None,
    hosts: Iterable[str] = (),
    max_body: int = MAX_BODY,
    max_agents: int = 32,
    keep_alive: float = 10,
) -> App:
    """A guarded ASGI app. All clients share an agent and its tools' state; a factory makes one for each request."""
    if not (isinstance(agent, Agent) or callable(agent)):
        raise UsageError(f"Give an Agent, or a function that makes one, not {type(agent).__name__}.")
    if max_agents < 1 or keep_alive <= 0:
        raise UsageError("max_agents and keep_alive must be above 0.")
    return Guard(_Endpoint(agent, name, max_agents, keep_alive), token=token, hosts=hosts, max_body=max_body)


class _Endpoint:
    def __init__(self, agent: Agent | Callable[[], Agent], name: str, max_agents: int, keep_alive: float) -> None:
        self._agent, self._name, self._keep_alive = agent, name, keep_alive
        self._card = {"id": name, "object": "model", "created": int(time.time()), "owned_by": "toolhand"}
        self._room = asyncio.Semaphore(max_agents)
        self._retries = Retries()
        self._closing: set[asyncio.Future[None]] = set()  # one for each agent that the factory made

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await lifespan(receive, send, lambda: asyncio.gather(*self._closing))
        elif scope["type"] == "http":
            try:
                await self._route(scope, receive, send)
            except Refusal as refusal:
                await refusal.send(send)

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].removeprefix(scope.get("root_path", "")).rstrip("/")
        if path == "/v1/chat/completions":
            _need("POST", scope)
            await self._complete(attempt_number(dict(scope["headers"])), receive, send)
        elif path in ("/v1/models", f"/v1/models/{self._name}"):
            _need("GET", scope)
            await send_json(send, {"object": "list", "data": [self._card]} if path == "/v1/models" else self._card)
        else:
            raise Refusal(404, "not_found", "This server answers /v1/chat/completions and /v1/models.")

    async def _complete(self, number: int, receive: Receive, send: Send) -> None:
        body = (await receive())["body"]  # the guard gives it whole
        chat = read_chat(body)
        reply = Reply(send, chat, self._name)
        attempt = Attempt(chat, reply.say, may_act=self._retries.may_act(body, number))
        work = asyncio.ensure_future(self._work(attempt))
        hung_up = asyncio.ensure_future(receive())
        hung_up.add_done_callback(lambda _: work.cancel())
        beside: list[asyncio.Future[Any]] = [hung_up]
        if chat.stream:
            beside.append(asyncio.ensure_future(reply.keep_alive(self._keep_alive)))
        try:
            try:
                result, reason = await work
            finally:
                for task in beside:
                    task.cancel()
        except (Exception, asyncio.CancelledError) as error:
            self._retries.failed(body, number, harmless=attempt.harmless)
            if not hung_up.done():
                stopping = Refusal(503, "shutting_down", "The server is shutting down.")
                await reply.fail(attempt.refusal(error if isinstance(error, Exception) else stopping))
        else:
            await reply.finish(result.text, reason, result.usage)

    async def _work(self, attempt: Attempt) -> tuple[Result, str]:
        try:
            if isinstance(self._agent, Agent):
                return await attempt.run(self._agent)
            async with self._own(self._agent) as agent:
                return await attempt.run(agent)
        except SystemExit as error:  # in a task, it would stop the loop, and every other client with it
            raise RuntimeError("A tool called sys.exit().") from error

    @asynccontextmanager
    async def _own(self, factory: Callable[[], Agent]) -> AsyncIterator[Agent]:
        """An agent for one request. It is closed even if the request is cancelled while it is being made."""
        await self._room.acquire()
        made, used = asyncio.ensure_future(asyncio.to_thread(_make, factory)), asyncio.Event()
        closed = asyncio.ensure_future(self._close(made, used))
        self._closing.add(closed)
        closed.add_done_callback(self._closing.discard)
        try:
            yield await asyncio.shield(made)
        finally:
            used.set()
        await asyncio.shield(closed)

    async def _close(self, made: asyncio.Future[Agent], used: asyncio.Event) -> None:
        with suppress(Exception):  # the request reports a factory's failure
            agent = await made
            await used.wait()
            try:
                await agent.aclose()
            except (Exception, SystemExit):
                log.exception("A tool failed to close.")
        self._room.release()


def _make(factory: Callable[[], Agent]) -> Agent:
    try:
        agent = factory()
    except SystemExit as error:
        raise RuntimeError("The factory called sys.exit().") from error
    if not isinstance(agent, Agent):
        raise UsageError(f"The factory must return an Agent, not {type(agent).__name__}.")
    return agent


def _need(method: str, scope: Scope) -> None:
    if scope["method"] != method:
        raise Refusal(405, "method_not_allowed", f"This path takes {method}.", [(b"allow", method.encode())])
