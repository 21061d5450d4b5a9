"""`Conversation`, and the four calls that it shares with `Agent`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from toolhand.drivers import late
from toolhand.drivers.answers import Ids, read_answers
from toolhand.drivers.run import Run
from toolhand.drivers.streams import AsyncStream, Stream, acomplete, complete
from toolhand.engine.journal import Decided, History
from toolhand.errors import Conflict, UsageError
from toolhand.messages import Message, ToolResult, User
from toolhand.prompts import Prompt, read_history, read_prompt
from toolhand.result import Pending, Result

if TYPE_CHECKING:
    from toolhand.agent import Agent


class RunOptions(TypedDict, total=False):
    """What one run may set for itself."""

    max_calls: int | None
    max_attempts: int | None
    max_tokens: int | None
    data: Any


class ResumeOptions(RunOptions, total=False):
    """Answers to pending calls: those to run, those not to, and results that stand in for running them."""

    approve: Ids
    deny: Ids
    results: Mapping[str, Any] | None


class Runner:
    """The four calls, which an agent and a conversation share."""

    def run(self, prompt: Prompt, **options: Unpack[RunOptions]) -> Result:
        """Let the model call tools until it answers."""
        return complete(self._prepare(read_prompt(prompt), **options))

    async def arun(self, prompt: Prompt, **options: Unpack[RunOptions]) -> Result:
        """`run` for async code."""
        return await acomplete(self._prepare(read_prompt(prompt), **options))

    def stream(self, prompt: Prompt, **options: Unpack[RunOptions]) -> Stream:
        """`run`, to be iterated for pieces of text or, through `.events()`, for every event."""
        return Stream(self._prepare(read_prompt(prompt), **options))

    def astream(self, prompt: Prompt, **options: Unpack[RunOptions]) -> AsyncStream:
        """`stream` for `async for`."""
        return AsyncStream(self._prepare(read_prompt(prompt), **options))

    def _prepare(self, opening: User | tuple[Decided, ...], **options: Unpack[RunOptions]) -> Run:
        raise NotImplementedError


class Conversation(Runner):
    """A history with an agent, from `agent.conversation()`. It takes one run at a time."""

    def __init__(self, agent: Agent, id: str | None, messages: Iterable[Message | Mapping[str, Any]]) -> None:
        history = read_history(() if messages is None else messages)
        self._agent, self._journal = agent, agent._shelf.open(id)
        if history:
            with self._journal.held():
                if self._journal.entries:
                    raise UsageError(f"Conversation {id!r} exists already. Give a starting history a new id.")
                called = {message.name for message in history if isinstance(message, ToolResult)}
                actions = sorted(name for name in called if agent._plan.paces.get(name, "action") == "action")
                self._journal.append(History(history, tuple(actions)))

    @property
    def id(self) -> str:
        """What `agent.conversation(id)` finds this one by."""
        return self._agent._shelf.keep(self._journal).id  # until a program has seen the id, it cannot ask again

    @property
    def messages(self) -> list[Message]:
        """The history, as the model will see it."""
        journal = self._journal
        if any(job.outcome for job in journal.late):
            with suppress(Conflict), journal.held():  # a run that holds it will record them itself
                if not (journal.state.turn or journal.state.program):
                    late.record(journal)
        journal.refresh()
        state = journal.state
        turn = state.program.turn if state.program else state.turn
        so_far = [turn.results[call.id] for call in turn.calls if call.id in turn.results] if turn else []
        return [*state.system, *state.view, *so_far]

    @property
    def pending(self) -> list[Pending]:
        """The calls that wait for an answer."""
        return self._journal.pending()

    def resume(self, **options: Unpack[ResumeOptions]) -> Result:
        """Answer pending calls and go on. With no answers, go on with a run that was interrupted or failed."""
        return complete(self._resuming(**options))

    async def aresume(self, **options: Unpack[ResumeOptions]) -> Result:
        """`resume` for async code."""
        return await acomplete(self._resuming(**options))

    def resume_stream(self, **options: Unpack[ResumeOptions]) -> Stream:
        """`resume`, to be iterated as `stream` is."""
        return Stream(self._resuming(**options))

    def aresume_stream(self, **options: Unpack[ResumeOptions]) -> AsyncStream:
        """`resume_stream` for `async for`."""
        return AsyncStream(self._resuming(**options))

    def reset(self) -> None:
        """Forget everything, in the store too, and the starting history with it."""
        self._journal.clear()

    def delete(self) -> None:
        """`reset`, and free what the agent keeps under this id."""
        self._agent._shelf.delete(self._journal)

    def _resuming(
        self, approve: Ids = (), deny: Ids = (), results: Mapping[str, Any] | None = None, **options: Any
    ) -> Run:
        return self._prepare(read_answers(approve, deny, results), **options)

    def _prepare(self, opening: User | tuple[Decided, ...], **options: Unpack[RunOptions]) -> Run:
        return self._agent._prepare(opening, self._journal, **options)
