"""Starting, watching and answering runs. It needs no model, key or tool."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from datetime import timedelta
from typing import Any, Literal

from msgspec.json import decode
from temporalio import exceptions
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import (
    Client,
    WorkflowFailureError,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.common import WorkflowIDReusePolicy
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from toolhand.bounds import check_limits
from toolhand.drivers.answers import Ids, read_answers
from toolhand.drivers.sources import recall, sources_of
from toolhand.engine.journal import Entry, History, Started
from toolhand.engine.resume import resumption
from toolhand.errors import Conflict, StoreError, ToolhandError, UsageError
from toolhand.events import CallFinished, CallStarted, Event, ReplyReceived, RunFinished, RunStarted
from toolhand.messages import Assistant, Message, ToolResult, User
from toolhand.prompts import Prompt, read_history, read_prompt
from toolhand.protocols.output import Output
from toolhand.result import PausedResult, Result
from toolhand.stores import busy
from toolhand.stores.journal import Journal
from toolhand.temporal import parts
from toolhand.temporal.records import QUEUE, Carry, Page, fold
from toolhand.temporal.workflow import AgentRun, failure_in
from toolhand.tools.results import dumps
from toolhand.tools.toolset import Toolset

_SOON = timedelta(seconds=10)
_NO_TOOLS = Toolset(())


async def _once_ready(settings: Any) -> Client:
    """A server that is starting takes connections some seconds before it serves them."""
    for _ in range(100):
        try:
            return await asyncio.wait_for(Client.connect(**settings), 5)
        except RuntimeError as error:
            if "not healthy yet" not in str(error):
                raise
        await asyncio.sleep(0.2)
    raise RuntimeError("It is not healthy after 20 s")


async def connect(address: str | None = None, *, namespace: str | None = None) -> Client:
    """A Temporal client. What is not given, TLS and an API key included, comes from Temporal's own settings."""
    settings = ClientConfig.load_client_connect_config()
    if address and address != settings.get("target_host", address):  # they are another server's, and so is their key
        settings = {}
    settings["target_host"] = address = address or settings.get("target_host") or "localhost:7233"
    settings["namespace"] = namespace = namespace or settings.get("namespace") or "default"
    try:
        client = await _once_ready(settings)
    except (RuntimeError, TimeoutError) as error:
        raise StoreError(
            f"Could not reach Temporal at {address}. Start a server, as with `temporal server start-dev`, or give "
            f"its address. ({str(error)[:300] or 'No answer in 5 s'})"
        ) from None
    except ValueError as error:
        raise UsageError(f"Temporal's address is HOST:PORT, not {address!r}: {error}") from None
    with _translated(f"Temporal at {address} has no namespace {namespace!r}."):
        await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=namespace), timeout=_SOON)
    return client


async def start(
    client: Client,
    prompt: Prompt,
    *,
    id: str | None = None,
    queue: str = QUEUE,
    messages: Iterable[Message | Mapping[str, Any]] = (),
    max_calls: int | None = None,
    max_attempts: int | None = None,
    max_tokens: int | None = None,
    output_type: Any = None,
) -> RemoteRun:
    """Hand a run to the workers on `queue`. An `id` that has been used is a `Conflict`."""
    nonce, history = os.urandom(12).hex(), read_history(messages)
    opening: list[Entry] = [History(history), read_prompt(prompt)] if history else [read_prompt(prompt)]
    check_limits(max_calls, max_attempts, max_tokens)
    run = RemoteRun(client, nonce if id is None else id, output_type=output_type)
    again = f"try again with id={run.id!r}: the run may have started, and with that id it cannot start twice"
    with _translated("The client's namespace does not exist.", again):
        items = await parts.pack(client, run.id, queue, opening)
        given = dumps(Carry(nonce, items, max_calls, max_attempts, max_tokens))
        once = WorkflowIDReusePolicy.REJECT_DUPLICATE
        try:
            await client.start_workflow(
                AgentRun.run, given, id=run.id, task_queue=queue, id_reuse_policy=once, rpc_timeout=_SOON
            )
        except exceptions.WorkflowAlreadyStartedError:
            raise Conflict(f"Run {id!r} exists already. Follow it with RemoteRun(client, id).") from None
    return run


class _Paused(PausedResult, frozen=True):
    def _resumer(self) -> str:
        return f"await RemoteRun(client, {self.conversation!r})"


class RemoteRun:
    """A run on Temporal, by its id. With the agent's `output_type`, an answer is of that type and not plain JSON."""

    def __init__(self, client: Client, id: str, *, output_type: Any = None) -> None:
        if not (isinstance(id, str) and 0 < len(id) <= 200 and id.isprintable()):
            raise UsageError("A run's id is 1 to 200 printable characters.")
        self.id, self._client, self._handle = id, client, client.get_workflow_handle(id)
        self._output = None if output_type is None else Output(output_type)
        self._journal, self._lock = Journal(), asyncio.Lock()
        self._events: list[Event] = []
        self._missing = f"There is no run {id!r}, or its namespace's retention has passed."

    async def result(self) -> Result:
        """Wait until the run ends or pauses. If it failed, this raises its error."""
        async for event in self.events():
            if isinstance(event, RunFinished):
                result = event.result
        return result

    async def events(self) -> AsyncIterator[Event]:
        """What has happened from the start, and then what happens, until the run ends or pauses."""
        end, told, wait, result = asyncio.create_task(self._end()), 0, 0.1, None
        try:
            while result is None:
                await asyncio.wait([end], timeout=wait)
                async with self._lock:
                    result = await self._look(end)
                news, told = self._events[told:], len(self._events)
                wait = 0.1 if news else min(wait * 1.5, 1.0)
                for event in news:
                    yield event
        finally:
            end.cancel()
        if isinstance(result, ToolhandError):
            raise result
        yield RunFinished(result, 0.0)

    async def resume(self, *, approve: Ids = (), deny: Ids = (), results: Mapping[str, Any] | None = None) -> Result:
        """Answer pending calls, as `Conversation.resume` does, and wait for the next `result`."""
        if not (answers := read_answers(approve, deny, results)):
            return await self.result()
        with _translated(self._missing):
            queue = (await self._handle.describe(rpc_timeout=_SOON)).task_queue
            given = dumps(await parts.pack(self._client, self.id, queue, answers))
            if len(given) > 3 * parts.PART:
                raise UsageError("These results are too large for one answer. Give a few at a time.")
            try:
                await self._handle.execute_update("answer", given)
            except (WorkflowUpdateFailedError, RPCError) as error:
                if isinstance(error, RPCError) and error.status != RPCStatusCode.NOT_FOUND:  # NOT_FOUND: it has ended
                    raise
                async with self._lock:
                    await self._catch_up((await self._end())[0] if isinstance(error, RPCError) else None)
                resumption(self._journal.state, answers)  # raises, with the reason
                raise busy() from None
        return await self.result()

    async def cancel(self) -> None:
        """Stop the run, and wait until it has. One that has ended stays as it is."""
        with _translated(self._missing):
            await self._handle.cancel(rpc_timeout=_SOON)
            await self._end()

    @property
    def messages(self) -> list[Message]:
        """The history as of the last `result`, to `start` the conversation's next run with."""
        return [*self._journal.state.system, *self._journal.state.view]

    async def _end(self) -> tuple[Page | None, ToolhandError | None]:
        with _translated(self._missing):
            try:
                return decode(await self._handle.result(), type=Page), None
            except WorkflowFailureError as error:
                cause = error.cause
        if isinstance(cause, exceptions.ApplicationError) and (failure := failure_in(cause)):
            return decode(cause.details[1], type=Page), failure
        how = "was cancelled" if isinstance(cause, exceptions.CancelledError) else f"was ended from outside: {cause}"
        return None, ToolhandError(f"Run {self.id!r} {how}.")

    async def _look(self, end: asyncio.Task[tuple[Page | None, ToolhandError | None]]) -> Result | ToolhandError | None:
        if not end.done():
            return self._result("paused") if await self._catch_up(None) else None
        page, error = end.result()
        with suppress(TimeoutError):  # without its last page, only a worker can say how far the run got
            await asyncio.wait_for(self._catch_up(page), None if page else 10)
        if error:
            error.result = self._result("failed")
        return error or self._result("done")

    async def _catch_up(self, last: Page | None) -> bool:
        journal = self._journal
        with _translated(self._missing):
            if last:
                skip = max(0, len(journal.entries) - (last.sealed[-1].end if last.sealed else 0))
                last = Page(last.sealed, last.items[skip:])
            items, paused = await parts.read(self._client, self.id, len(journal.entries), last)
            for item in items:
                entry, turn = await parts.unpack(self._client, item), journal.state.turn
                journal.entries.append(entry)
                fold(journal.state, entry)
                if isinstance(entry, User) and not entry.correction:
                    self._events.append(RunStarted(entry.content))
                elif isinstance(entry, Assistant):
                    self._events.append(ReplyReceived(entry, 0.0))
                elif turn and isinstance(entry, Started | ToolResult):
                    call = next(call for call in turn.calls if call.id == entry.call_id)
                    self._events.append(
                        CallStarted(call.id, call.name, call.arguments)
                        if isinstance(entry, Started)
                        else CallFinished(call.id, recall(journal, _NO_TOOLS, turn, call, entry), 0.0)
                    )
        return paused

    def _result(self, status: Literal["done", "paused", "failed"]) -> Result:
        state, sources = self._journal.state, sources_of(self._journal, _NO_TOOLS)
        if status == "paused" and state.turn:
            return _Paused("", None, sources, state.usage, status, deepcopy(state.turn.pending()), self.id)
        text = state.reply.content if state.reply else ""
        output = state.values.get("", next((each.output for each in reversed(sources) if each.error is None), None))
        if self._output and status == "done":
            output = self._output.read(text)
        return Result(text, output, sources, state.usage, status, [], self.id)


@contextmanager
def _translated(missing: str, advice: str = "try again") -> Iterator[None]:
    try:
        yield
    except (RPCError, WorkflowUpdateRPCTimeoutOrCancelledError) as error:
        if getattr(error, "status", None) == RPCStatusCode.NOT_FOUND:
            raise UsageError(missing) from None
        raise StoreError(f"A request to Temporal failed: {error}. Check its server, and {advice}.") from None
