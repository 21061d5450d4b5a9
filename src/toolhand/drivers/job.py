"""One tool call on its way: where it runs, and how it ended."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextvars import copy_context
from time import perf_counter
from typing import TYPE_CHECKING, Any

from toolhand.effects import Flow, Mailbox
from toolhand.messages import Call, Image, Status, ToolResult
from toolhand.result import Source
from toolhand.tools.function import Function
from toolhand.tools.results import describe, render
from toolhand.tools.threads import POOL, background_loop, spawn

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


class Job:
    """Raises `ArgumentError` if the call does not fit. Once started, it puts itself in `mailbox` when it ends."""

    def __init__(self, call: Call, function: Function, mailbox: Mailbox[Any], loop: AbstractEventLoop | None) -> None:
        self.call, self.function = call, function
        self._thunk = function.bind(call.arguments)
        self._mailbox, self._loop = mailbox, loop
        self._cancel: Callable[[], None] | None = None
        self.began = self.seconds = self.given_up = 0.0
        self.outcome: tuple[ToolResult, Source] | None = None

    def start(self, *, inline: bool) -> None:
        """With `inline`, a plain function runs on this thread, and has ended when this returns."""
        self.began = perf_counter()
        context = copy_context()
        if inline or self.function.is_async:
            context.run(self._work)
        else:
            POOL.submit(lambda: context.run(self._work))

    def cancel(self) -> bool:
        """Give up on the call. True if that stops it, as it does a coroutine and not a thread."""
        if not self.given_up:
            self.given_up = perf_counter()
            if self._cancel:
                self._cancel()
        return self._cancel is not None

    def until_ended(self, deadline: float) -> Flow[None]:
        """Wait for the call's end, but not past `deadline`. Its news no longer goes to the run that started it."""
        self._mailbox = Mailbox(max(0.0, deadline - perf_counter()))
        if self.outcome is None and perf_counter() < deadline:
            yield self._mailbox

    def _work(self) -> None:
        try:
            value = self._thunk()
        except BaseException as error:
            self._end(None, error)
            return
        if type(value) is not str and isinstance(value, Awaitable):
            self._cancel = spawn(value, self._loop or background_loop(), self._end)
        else:
            self._end(value, None)

    def _end(self, value: Any, error: BaseException | None) -> None:
        self.seconds = perf_counter() - self.began
        if error is None:
            text, images = render(value)
            self.outcome = self.report("ok", text, value, images)
        elif isinstance(error, KeyboardInterrupt | SystemExit) or (self.given_up and not isinstance(error, Exception)):
            self.outcome = self.report("cut_off", CUT_OFF, error=error)
        else:
            self.outcome = self.report("failed", f"The tool raised {describe(error)}", error=error)
        self._mailbox.put(self)

    def report(
        self,
        status: Status,
        text: str,
        value: Any = None,
        images: tuple[Image, ...] = (),
        error: BaseException | None = None,
    ) -> tuple[ToolResult, Source]:
        """One ending, for the model and for the program."""
        call = self.call
        problem = None if status == "ok" else describe(error) if error and status == "failed" else text
        source = Source(self.function.name, call.arguments, value, text, problem, error)
        return ToolResult(call.id, call.name, text, status, images), source


CUT_OFF = (
    "The call started but was interrupted. It may have taken effect in part or in full: check before repeating it."
)
