"""A call that a model made: its ending in words, and its news for the run."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from toolhand.drivers.audience import Audience
from toolhand.drivers.handles import Handles
from toolhand.effects import Mailbox
from toolhand.engine.journal import Decided
from toolhand.events import CallProgress, Event
from toolhand.messages import Call, Image, Status, ToolResult, Usage
from toolhand.result import Pending, Source
from toolhand.stores.journal import Journal
from toolhand.tools.function import Function
from toolhand.tools.job import UNSURE, Job
from toolhand.tools.previews import drained, for_program, present
from toolhand.tools.results import describe, render

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from toolhand.drivers.harness import Harness


class Suspended(BaseException):
    """The agent inside a call has paused."""

    def __init__(self, pending: list[Pending]) -> None:
        self.pending = pending


class CallJob(Job):
    """Its events go to the run's mailbox. While the run's own thread is inside it, listeners hear them at once."""

    outcome: tuple[ToolResult, Source] | None = None
    usage: Usage | None = None  # of the agents that ran inside it
    budget = float("inf")  # the tokens that its run had left for them
    timed_out = False
    _span: Any = None
    journal: Journal | None = None  # for an agent inside it, with the answers that it waits for
    answers: Sequence[Decided] = ()
    harness: Harness | None = None
    in_program = False
    plain: tuple[Any] | None = None  # its value as a program gets it, unless that is too large
    inline_on = 0  # the run's thread, while that runs the function

    def __init__(
        self,
        call: Call,
        function: Function,
        mailbox: Mailbox[Any],
        loop: AbstractEventLoop | None,
        audience: Audience,
        key: str,
        data: Any,
        handles: Handles,
    ) -> None:
        arguments, held = (call.arguments, None) if function.built_in else handles.resolve(call.arguments)
        super().__init__(function, arguments, mailbox, loop, held)
        self.handles = handles
        self.call, self._audience, self._key, self.data = call, audience, key, data

    def report(self, text: str) -> None:
        self.emit(CallProgress(self.call.id, self.function.name, text))

    def emit(self, event: Event) -> None:
        if self.ended or self.given_up:
            return
        if self.inline_on == threading.get_ident():
            self._audience.interject(event)
        elif self._audience.listeners or self._audience.reader == "events":
            self.mailbox.put(event)

    def _work(self) -> None:
        if spans := self._audience.spans:
            self._span = spans.enter_tool(self)
        super()._work()

    def _conclude(self) -> None:
        self._put_in_words()
        if self._span and (spans := self._audience.spans) and self.outcome:
            spans.end_tool(self._span, self.outcome[1], timed_out=self.timed_out, paused=type(self.error) is Suspended)

    def _put_in_words(self) -> None:
        error = self.error
        if error is None:
            handle, limit, reader = f"handle://{self._key.rpartition('-')[2]}", self.handles.limit, self.handles.reader
            value = drained(self.value) if reader and type(self.value) is not str else self.value
            text, images, objects = present(value, handle, limit, reader) if reader else (*render(value), {})
            if self.in_program:
                self.plain, inside = for_program(value, handle, limit)
                objects |= inside
            result, source = self._ending("ok", text, value, images)
            if objects:
                self.handles.keep(objects)
                result = replace(result, handles=tuple(objects))
            self.outcome = result, source
        elif not isinstance(error, Exception):  # such as a loop that ends, and cancels the call before its run
            self.outcome = self.cut_off()
        else:
            self.outcome = self._ending("failed", f"The tool raised {describe(error)}")

    def cut_off(self) -> tuple[ToolResult, Source]:
        if not self.began:
            return self._ending("skipped", "Not run: the run was stopped first.")
        mark = self.function.mark
        why = f"timed out after {mark.timeout:g} s" if self.timed_out else "started but was interrupted"
        return self._ending("cut_off", f"The call {why}." if mark.reads else f"The call {why}. {UNSURE}")

    def _ending(
        self, status: Status, text: str, value: Any = None, images: tuple[Image, ...] = ()
    ) -> tuple[ToolResult, Source]:
        """One ending, for the model and for the program."""
        call, error = self.call, self.error
        problem = None if status == "ok" else describe(error) if error and status == "failed" else text
        source = Source(self.function.name, call.arguments, value, text, problem, error)
        return ToolResult(call.id, call.name, text, status, images), source
