"""One run, from a prompt to a result: the loop that every way of calling an agent shares."""

from __future__ import annotations

from contextlib import suppress
from time import perf_counter
from typing import Any

from toolhand.drivers import late
from toolhand.drivers.audience import Audience
from toolhand.drivers.calls import Calls
from toolhand.drivers.plan import Plan
from toolhand.drivers.relay import Final, Relay
from toolhand.effects import Flow
from toolhand.engine.decide import Ask, Fail, Record, Rules, Start, Wait, decide
from toolhand.engine.journal import Ended
from toolhand.errors import ArgumentError, LimitError, ToolhandError
from toolhand.events import Event, ReplyReceived, RequestStarted, RunFailed, RunFinished, RunStarted, TextDiscarded
from toolhand.messages import Assistant, ToolResult, User
from toolhand.models.request import Request
from toolhand.protocols import choice
from toolhand.protocols.calls import admit
from toolhand.result import Result
from toolhand.stores.memory import Journal


class Run:
    """`flow()` does the work, and leaves its outcome in `result`."""

    def __init__(self, plan: Plan, rules: Rules, journal: Journal, prompt: User, audience: Audience, data: Any) -> None:
        self._plan, self._rules, self._journal, self._prompt = plan, rules, journal, prompt
        self.audience = audience
        self.calls = Calls(plan.tools, journal, audience, data)
        self._relay = Relay(audience, withhold=bool(plan.output and plan.output.schema))
        self._holder = object()
        self._requests = 0
        self.result: Result | None = None

    def flow(self) -> Flow[None]:
        began, journal = perf_counter(), self._journal
        try:
            journal.claim(self._holder)
            late.record(journal)
            journal.append(self._prompt)
            self._brief = self._plan.brief(journal.state.system)
            yield from self.audience.tell([RunStarted(self._prompt.content)])
            result = yield from self._loop()
            self.calls.abandon("")  # what started early, for a reply that did not hold
            journal.append(Ended(answered=True))
        except BaseException as error:
            if journal.holds(self._holder):
                yield from self._stop(error, began)
            raise
        finally:
            journal.release(self._holder)
        self.result = result
        yield from self._relay.answer(result.text)
        yield from self.audience.tell([RunFinished(result, perf_counter() - began)])

    def _loop(self) -> Flow[Result]:
        while True:
            step = decide(self._journal.state, self._rules)
            if isinstance(step, Ask):
                yield from self._ask()
            elif isinstance(step, Start):
                yield from self.calls.start(step)
            elif isinstance(step, Wait):
                yield from self.calls.wait()
            elif isinstance(step, Record):
                entry = step.entry
                yield from self.calls.settle(entry) if isinstance(entry, ToolResult) else self._correct(entry)
            elif isinstance(step, Fail):
                raise step.error
            elif result := (yield from self._finish(step.reply)):
                return result

    def _ask(self) -> Flow[None]:
        state, model = self._journal.state, self._plan.model
        if self._journal.late:
            late.record(self._journal)
        self._requests += 1
        yield from self.audience.tell([RequestStarted(model.name, self._requests)])
        began = perf_counter()
        request = Request(self._brief, state.view, self.audience.reader is not None, state.memo)
        self._relay.early = self.calls.listen(self._rules.max_calls, request.stream)
        try:
            reply = yield from choice.ask(self._plan.protocol, model, request, self._relay.hear)
            reply = admit(reply, self._plan.tools, state.call_ids)
            self._relay.end_reply()
        except Final as final:
            raise final.error from None
        self._journal.append(reply)
        self.calls.expect(reply.calls)
        yield from self.audience.tell([ReplyReceived(reply, perf_counter() - began)])

    def _correct(self, correction: User) -> Flow[None]:
        reply = self._journal.state.reply
        self._journal.append(correction)
        if text := "".join(self._relay.last) or (reply and reply.content):
            yield from self.audience.tell([TextDiscarded(text, correction.content)])

    def _finish(self, reply: Assistant) -> Flow[Result | None]:
        if self._plan.output is None:
            return self._result(reply.content, self._last_output())
        try:
            return self._result(reply.content, self._plan.output.read(reply.content))
        except ArgumentError as error:
            complaint = f"Your answer does not fit the schema. {error}\nAnswer again, with the JSON value alone."
        yield from self._correct(User(complaint, correction=True))
        return None

    def _stop(self, error: BaseException, began: float) -> Flow[None]:
        """End a run that has no answer. A flow that is being closed may not wait, so then it does not."""
        can_wait = not isinstance(error, GeneratorExit)
        try:
            if can_wait:
                yield from self.calls.cancel()
        finally:
            events = [*self._wind_up(error), RunFailed(error, perf_counter() - began)]
        if not isinstance(error, Exception):
            self.audience.reader = None  # a yield to the reader would hold the interrupt up, or lose it
        with suppress(Exception):  # a listener's own error must not hide the run's
            yield from self.audience.tell(events) if can_wait else self.audience.tell_now(events)

    def _wind_up(self, error: BaseException) -> list[Event]:
        """Leave the journal valid and true, and let go of it."""
        journal = self._journal
        if isinstance(error, KeyboardInterrupt):
            journal.refold()
        reason = "the run reached its limit." if isinstance(error, LimitError) else "the run was stopped first."
        events = self.calls.abandon(reason)
        if journal.state.open:
            if (shown := self._relay.shown) and not isinstance(error, Exception):
                journal.append(Assistant(shown, finish="cancelled"))
            if isinstance(error, ToolhandError):
                reply = journal.state.reply
                error.result = self._result(reply.content if reply else shown, self._last_output(), "failed")
            journal.append(Ended(answered=False))
        journal.release(self._holder)
        return events

    def _last_output(self) -> Any:
        return next((source.output for source in reversed(self.calls.sources) if source.error is None), None)

    def _result(self, text: str, output: Any, status: Any = "done") -> Result:
        return Result(text, output, self.calls.sources, self._journal.state.usage, status)
