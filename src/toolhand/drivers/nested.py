"""An agent as a tool: its run happens inside a call, and its events and usage reach the run around it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, cast

from msgspec.structs import replace

from toolhand.drivers.job import CallJob, Suspended
from toolhand.drivers.run import Run
from toolhand.drivers.streams import acomplete, complete
from toolhand.engine.journal import Decided
from toolhand.errors import LimitError, ModelError, ToolhandError
from toolhand.events import CallFinished, CallStarted, Event, ReplyReceived, RequestStarted, RunFailed, ViewCompacted
from toolhand.messages import Usage, User
from toolhand.prompts import read_prompt
from toolhand.result import Result
from toolhand.tools.function import Function
from toolhand.tools.job import RUNNING, Job

MAX_DEPTH = 16


class _Abandoned(BaseException):
    """Ends a run on a thread that nobody waits for any more, before it starts another call."""


def as_function(prepare: Callable[..., Run], typed: bool, name: str, description: str) -> Function:
    """A tool that runs `prepare(opening, journal, data=...)`, in the style of the run that calls it."""

    def ask(prompt: Annotated[str, "The whole task. It sees nothing else of this conversation."]) -> Any:
        with _Inner(prepare, prompt) as run:
            return answer(complete(run), run)

    async def aask(prompt: str) -> Any:
        with _Inner(prepare, prompt) as run:
            return answer(await acomplete(run), run)

    def answer(result: Result, run: Run) -> Any:
        if result.status == "paused" and isinstance(RUNNING.get(), CallJob):
            raise Suspended(result.pending)
        return result.output if typed else run.calls.handles.disowned(result.text)

    function = Function(ask, name=name, description=description)
    function.async_twin, function.nests = Function(aask), True
    return function


class _Inner:
    def __init__(self, prepare: Callable[..., Run], prompt: str) -> None:
        self._job = outer = RUNNING.get()
        depth = 0
        while outer:
            outer, depth = outer.parent, depth + 1
        if depth > MAX_DEPTH:
            raise LimitError(f"Agents are nested more than {MAX_DEPTH} deep. Do the task without asking another.")
        self._calls: list[str] = []
        job, journal, opening = self._job, None, cast("User | tuple[Decided, ...]", read_prompt(prompt))
        if isinstance(job, CallJob) and job.function.nests and (journal := job.journal):
            open = {each.id for each in journal.pending()}
            if journal.state.prompt:  # the call has started before, and goes on where it stopped
                opening = tuple(answer for answer in job.answers if answer.id in open)
        self._run = prepare(opening, journal, data=job and job.data)
        self._run.audience.listeners += (self._hear,)

    def __enter__(self) -> Run:
        return self._run

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, ModelError | LimitError) and self._calls:  # or the model would have it do them all again
            told = (
                f"{error} Before that it had made these calls, so do not ask for them again: {'; '.join(self._calls)}"
            )
            raise ToolhandError(told) from error

    def _hear(self, event: Event) -> None:
        job = self._job
        if isinstance(event, CallFinished) and not event.depth and (event.seconds or event.source.error is None):
            source = event.source
            self._calls.append(f"{source.name}({str(source.arguments)[:200]}) -> {source.content[:200]}")
        if isinstance(job, CallJob):
            if isinstance(event, RequestStarted | CallStarted) and not event.depth:
                _check_budgets(job)
            elif isinstance(event, ReplyReceived | ViewCompacted):
                job.usage = (job.usage or Usage()) + (event.reply if isinstance(event, ReplyReceived) else event).usage
            job.emit(replace(event, depth=event.depth + 1))
        if job and job.given_up and not job.loop and not isinstance(event, CallFinished | RunFailed):
            raise _Abandoned


def _check_budgets(job: Job | None) -> None:
    """An agent spends from the budget of each run around it."""
    while job:
        if isinstance(job, CallJob) and job.usage and job.usage.input_tokens + job.usage.output_tokens >= job.budget:
            raise LimitError("The run around this one has reached its max_tokens.")
        job = job.parent
