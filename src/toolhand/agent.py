"""`Agent` and `ask`: wiring only."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar, get_args

from toolhand.bounds import check_limits, whole
from toolhand.conversation import Conversation, Runner, RunOptions
from toolhand.drivers import aio, sync
from toolhand.drivers.audience import Audience, Listener
from toolhand.drivers.plan import Approve, Plan, Setup
from toolhand.drivers.run import Options, Run
from toolhand.effects import Flow
from toolhand.engine.journal import Actions, Decided, Terms
from toolhand.errors import UsageError
from toolhand.messages import Message, User
from toolhand.models.model import Model, as_model
from toolhand.prompts import Prompt
from toolhand.protocols.choice import Protocol
from toolhand.protocols.output import Output
from toolhand.result import Result
from toolhand.stores import Store, Summary, open_store
from toolhand.stores.journal import Journal
from toolhand.stores.shelf import Shelf
from toolhand.tools.function import Function
from toolhand.tools.toolset import Provider, Toolset

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

F = TypeVar("F")


class Agent(Runner, Provider):
    """A model and its tools. Each run starts afresh, so threads and tasks can share one agent."""

    def __init__(
        self,
        model: Model | str | None = None,
        tools: Iterable[Any] = (),
        *,
        system_prompt: str | None = None,
        output_type: Any = None,
        protocol: Protocol = "auto",
        max_calls: int = 100,
        max_attempts: int = 3,
        max_tokens: int | None = None,
        actions: Actions = "run",
        approve: Approve | None = None,
        store: str | os.PathLike[str] | Store | None = None,
        on_event: Listener | None = None,
        verbose: bool = False,
    ) -> None:
        if not isinstance(system_prompt, str | None):
            raise UsageError(f"system_prompt is text, not {type(system_prompt).__name__}.")
        if not (on_event is None or callable(on_event)):
            raise UsageError("on_event must be a function that takes one event.")
        if actions != "run" and actions not in get_args(Actions):
            raise UsageError(f"actions is one of {', '.join(get_args(Actions))}, not {actions!r}.")
        if not (approve is None or callable(approve)):
            raise UsageError("approve must be a function that takes a pending call, and returns True or False.")
        if protocol != "auto" and protocol not in get_args(Protocol):
            raise UsageError(f"protocol is one of {', '.join(get_args(Protocol))}, not {protocol!r}.")
        toolset = Toolset(tools)
        model = as_model(model)
        output = None if output_type is None else Output(output_type)
        self._plan = Plan(Setup(model, protocol, system_prompt, output, actions, approve), toolset)
        self.max_calls = whole("max_calls", max_calls, 0)
        self.max_attempts = whole("max_attempts", max_attempts, 1)
        self.max_tokens = None if max_tokens is None else whole("max_tokens", max_tokens, 1)
        self._listeners: tuple[Listener, ...] = (on_event,) if on_event else ()
        if verbose:
            from toolhand.verbose import Printer

            self._listeners += (Printer(),)
        self._shelf = Shelf(None if store is None else open_store(store))
        self._lock, self._closing = threading.Lock(), threading.Lock()

    @property
    def model(self) -> Model:
        return self._plan.setup.model

    def register(self, function: F) -> F:
        """Add a tool, for the runs that start from now on. Works as a decorator."""
        with self._lock:
            self._plan = Plan(self._plan.setup, self._plan.tools.plus(function))
        return function

    def conversation(
        self, id: str | None = None, *, messages: Iterable[Message | Mapping[str, Any]] = ()
    ) -> Conversation:
        """A chat that remembers. An `id` that was used before gives that conversation again."""
        return Conversation(self, id, messages)

    def conversations(self, limit: int | None = None) -> list[Summary]:
        """The conversations that can be asked for by id, the latest first."""
        return self._shelf.summaries(limit)

    def as_tool(self, name: str, description: str) -> Function:
        """This agent as another's tool. Each call is a run of its own, and an action unless you mark it otherwise."""
        from toolhand.drivers.nested import as_function

        function = as_function(self._prepare, self._plan.setup.output is not None, name, description)
        function.owner = self
        return function

    def close(self) -> None:
        """Close the agent's tools. If one raises, the others are still closed."""
        sync.perform(self._toolhand_close(None))

    async def aclose(self) -> None:
        """`close` for async code."""
        await aio.perform(self._toolhand_close(aio.loop()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _toolhand_functions(self) -> list[Function]:
        raise UsageError("A model must be told what an agent is for. Pass agent.as_tool(name, description).")

    def _toolhand_close(self, loop: AbstractEventLoop | None) -> Flow[None]:
        if self._closing.acquire(blocking=False):  # an agent may be among its own tools
            try:
                yield from self._plan.tools.close(loop)
            finally:
                self._closing.release()
                if store := self._shelf.store:
                    store.close()

    def _prepare(
        self,
        opening: User | tuple[Decided, ...],
        journal: Journal | None = None,
        *,
        max_calls: int | None = None,
        max_attempts: int | None = None,
        max_tokens: int | None = None,
        data: Any = None,
        **unknown: object,
    ) -> Run:
        if unknown:
            raise UsageError(f"A run has no option {min(unknown)!r}. It takes {', '.join(RunOptions.__annotations__)}.")
        for gate in self._plan.tools.gates:
            gate.check_open()
        check_limits(max_calls, max_attempts, max_tokens)
        options = Options(max_calls, max_attempts, data, max_tokens)
        limits = Terms(self.max_calls, self.max_attempts, None, self.max_tokens)
        journal = journal or self._shelf.open(None)
        keep = id if journal.root else self._shelf.keep  # a nested run's journal is kept by the one around it
        return Run(self._plan, journal, opening, Audience(self._listeners), options, limits, keep)

    def __repr__(self) -> str:
        return f"Agent({self.model!r}, tools={list(self._plan.tools.functions)})"


def ask(tools: Any, prompt: Prompt, **options: Any) -> Result:
    """One run with one tool or a list of them. `options` are `Agent`'s."""
    return Agent(tools=tools, **options).run(prompt)


async def aask(tools: Any, prompt: Prompt, **options: Any) -> Result:
    """`ask` for async code."""
    return await Agent(tools=tools, **options).arun(prompt)
