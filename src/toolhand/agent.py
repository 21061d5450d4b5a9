"""`Agent`, `Conversation` and `ask`: wiring only."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, TypeVar, Unpack, get_args

from toolhand.drivers import aio, late, sync
from toolhand.drivers.audience import Audience, Listener
from toolhand.drivers.plan import Plan
from toolhand.drivers.run import Run
from toolhand.drivers.streams import AsyncStream, Stream, acomplete, complete
from toolhand.effects import Flow
from toolhand.engine.decide import Rules
from toolhand.engine.journal import History
from toolhand.errors import Conflict, UsageError
from toolhand.messages import Message
from toolhand.models.model import Model
from toolhand.models.vendors import default_model
from toolhand.prompts import Prompt, read_history, read_prompt
from toolhand.protocols.choice import Protocol
from toolhand.protocols.output import Output
from toolhand.result import Result
from toolhand.stores.memory import Journal, MemoryStore
from toolhand.tools.function import Function
from toolhand.tools.toolset import Provider, Toolset

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

F = TypeVar("F")


class RunOptions(TypedDict, total=False):
    """What one run may set for itself."""

    max_calls: int | None
    max_attempts: int | None
    data: Any


class _Runner:
    """The four calls, which an agent and a conversation share."""

    def run(self, prompt: Prompt, **options: Unpack[RunOptions]) -> Result:
        """Let the model call tools until it answers."""
        return complete(self._prepare(prompt, **options))

    async def arun(self, prompt: Prompt, **options: Unpack[RunOptions]) -> Result:
        """`run` for async code."""
        return await acomplete(self._prepare(prompt, **options))

    def stream(self, prompt: Prompt, **options: Unpack[RunOptions]) -> Stream:
        """`run`, to be iterated for pieces of text or, through `.events()`, for every event."""
        return Stream(self._prepare(prompt, **options))

    def astream(self, prompt: Prompt, **options: Unpack[RunOptions]) -> AsyncStream:
        """`stream` for `async for`."""
        return AsyncStream(self._prepare(prompt, **options))

    def _prepare(self, prompt: Prompt, **options: Unpack[RunOptions]) -> Run:
        raise NotImplementedError


class Agent(_Runner, Provider):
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
        on_event: Listener | None = None,
        verbose: bool = False,
    ) -> None:
        if not isinstance(system_prompt, str | None):
            raise UsageError(f"system_prompt is text, not {type(system_prompt).__name__}.")
        if not (on_event is None or callable(on_event)):
            raise UsageError("on_event must be a function that takes one event.")
        if protocol != "auto" and protocol not in get_args(Protocol):
            raise UsageError(f"protocol is one of {', '.join(get_args(Protocol))}, not {protocol!r}.")
        toolset = Toolset(
            [tools] if callable(tools) or isinstance(tools, Provider) or not isinstance(tools, Iterable) else tools
        )
        model = model if isinstance(model, Model) else Model(default_model() if model is None else model)
        self._plan = Plan(model, protocol, toolset, system_prompt, None if output_type is None else Output(output_type))
        self.max_calls = _limit("max_calls", max_calls, 0)
        self.max_attempts = _limit("max_attempts", max_attempts, 1)
        self._listeners: tuple[Listener, ...] = (on_event,) if on_event else ()
        if verbose:
            from toolhand.verbose import Printer

            self._listeners += (Printer(),)
        self._store = MemoryStore()
        self._lock, self._closing = threading.Lock(), threading.Lock()

    @property
    def model(self) -> Model:
        return self._plan.model

    def register(self, function: F) -> F:
        """Add a tool, for the runs that start from now on. Works as a decorator."""
        with self._lock:
            self._plan = self._plan.with_tools(self._plan.tools.plus(function))
        return function

    def conversation(
        self, id: str | None = None, *, messages: Iterable[Message | Mapping[str, Any]] = ()
    ) -> Conversation:
        """A chat that remembers. An `id` that was used before gives that conversation again."""
        return Conversation(self, id, messages)

    def as_tool(self, name: str, description: str) -> Function:
        """This agent as another's tool. Each call is a run of its own, and an action unless you mark it otherwise."""
        from toolhand.drivers.nested import as_function

        function = as_function(self._prepare, self._plan.output is not None, name, description)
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

    def _prepare(
        self,
        prompt: Prompt,
        journal: Journal | None = None,
        *,
        max_calls: int | None = None,
        max_attempts: int | None = None,
        data: Any = None,
        **unknown: object,
    ) -> Run:
        if unknown:
            raise UsageError(f"A run has no option {min(unknown)!r}. It takes {', '.join(RunOptions.__annotations__)}.")
        plan = self._plan
        for gate in plan.tools.gates:
            gate.check_open()
        rules = Rules(
            plan.paces,
            self.max_calls if max_calls is None else _limit("max_calls", max_calls, 0),
            self.max_attempts if max_attempts is None else _limit("max_attempts", max_attempts, 1),
        )
        return Run(plan, rules, journal or Journal(), read_prompt(prompt), Audience(self._listeners), data)

    def __repr__(self) -> str:
        return f"Agent({self.model!r}, tools={list(self._plan.tools.functions)})"


class Conversation(_Runner):
    """A history with an agent, from `agent.conversation()`. It takes one run at a time."""

    def __init__(self, agent: Agent, id: str | None, messages: Iterable[Message | Mapping[str, Any]]) -> None:
        if not (id is None or (isinstance(id, str) and id)):
            raise UsageError("A conversation's id is text, and not empty. Give a starting history as messages=...")
        self._agent, self._id = agent, id
        journal = Journal()
        if history := read_history(() if messages is None else messages):
            journal.append(History(history))
        self._journal = journal if id is None else agent._store.keep(id, journal)
        if history and self._journal is not journal:
            raise UsageError(f"Conversation {id!r} exists already, so it cannot take a starting history. Use a new id.")

    @property
    def id(self) -> str:
        """What `agent.conversation(id)` finds this one by."""
        if self._id is None:  # until a program has seen the id it cannot ask again, so the store need not keep it
            self._id = self._journal.nonce
            self._agent._store.keep(self._id, self._journal)
        return self._id

    @property
    def messages(self) -> list[Message]:
        """The history, as the model will see it."""
        if any(job.outcome for job in self._journal.late):
            with suppress(Conflict), self._journal.held():  # a run that holds it will record them itself
                late.record(self._journal)
        state = self._journal.state
        return [*state.system, *state.view]

    def reset(self) -> None:
        """Forget everything, the starting history too."""
        with self._journal.held():
            self._journal.restart()

    def _prepare(self, prompt: Prompt, **options: Unpack[RunOptions]) -> Run:
        return self._agent._prepare(prompt, self._journal, **options)


def ask(tools: Any, prompt: Prompt, **options: Any) -> Result:
    """One run with one tool or a list of them. `options` are `Agent`'s."""
    return Agent(tools=tools, **options).run(prompt)


async def aask(tools: Any, prompt: Prompt, **options: Any) -> Result:
    """`ask` for async code."""
    return await Agent(tools=tools, **options).arun(prompt)


def _limit(name: str, value: int, least: Literal[0, 1]) -> int:
    if type(value) is not int or value < least:
        raise UsageError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return value
