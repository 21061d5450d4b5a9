"""One run, from a prompt to a result: the loop that every way of calling an agent shares."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from time import perf_counter
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from toolhand.drivers import late
from toolhand.drivers.answers import consult
from toolhand.drivers.asker import Asker
from toolhand.drivers.audience import Audience
from toolhand.drivers.calls import Calls
from toolhand.drivers.harness import harness_for
from toolhand.drivers.plan import Plan
from toolhand.drivers.relay import Relay
from toolhand.drivers.sources import sources_of
from toolhand.effects import Flow
from toolhand.engine import resume
from toolhand.engine.decide import Advance, Ask, Confirm, Fail, Finish, Pause, Record, Rules, Start, Wait, decide
from toolhand.engine.journal import Decided, Ended, Entry, Terms
from toolhand.errors import ArgumentError, LimitError, StoreError, ToolhandError
from toolhand.events import Event, RunFailed, RunFinished, RunStarted, TextDiscarded
from toolhand.messages import Assistant, Call, ToolResult, User
from toolhand.observing import observe
from toolhand.protocols.output import correction
from toolhand.result import PausedResult, Result
from toolhand.stores.journal import Journal

if TYPE_CHECKING:
    from toolhand.drivers.programs import Programs


class Options(Struct, frozen=True):
    """A run's own. A limit that is None is the one that the run began with, or else the agent's."""

    max_calls: int | None = None
    max_attempts: int | None = None
    data: Any = None
    max_tokens: int | None = None


class Run:
    """`flow()` does the work, and leaves its outcome in `result`. It opens with a prompt, or resumes with answers."""

    def __init__(
        self,
        plan: Plan,
        journal: Journal,
        opening: User | tuple[Decided, ...],
        audience: Audience,
        options: Options,
        limits: Terms,
        keep: Callable[[Journal], object],
    ) -> None:
        self._plan, self._journal, self._opening, self._options = plan, journal, opening, options
        self._limits, self._keep = limits, keep
        self.audience = audience
        observe(audience, plan, journal)
        self.calls = Calls(plan.tools, journal, audience, options.data)
        self.calls.harness = harness_for(plan.setup.model)
        self._output = plan.setup.output
        self._relay = Relay(audience, withhold=bool(self._output and self._output.schema))
        self._holder = object()
        self._programs: Programs | None = None
        self.result: Result | None = None

    def flow(self) -> Flow[None]:
        began, journal, begun = perf_counter(), self._journal, False
        try:
            yield from journal.take(self._holder)
            entries = self._entries()
            begun = True
            for entry in entries:
                journal.append(entry)
            prompt = self._get_ready()
            yield from journal.commit()
            yield from self.audience.tell([RunStarted(prompt)])
            result = yield from self._loop()
            if journal.state.open and result.status == "done":
                self.calls.abandon("")  # what started early, for a reply that did not hold
                journal.append(Ended(answered=True))
            begun = False
            yield from journal.let_go(self._holder)
        except BaseException as error:
            if begun and journal.holds(self._holder):
                yield from self._stop(error, began)
            raise
        finally:
            if self._programs:
                self._programs.close()
            journal.release(self._holder)
        self.result = result
        if result.status == "done":
            yield from self._relay.answer(result.text, new=self._asker.requests > 0)
        yield from self.audience.tell([RunFinished(result, perf_counter() - began)])

    def _entries(self) -> list[Entry]:
        """What opens this run. If it cannot be, this raises with the conversation as it was."""
        journal, opening = self._journal, self._opening
        if not (journal.state.turn or journal.state.program):
            late.record(journal)
        if isinstance(opening, User):
            return [*resume.abandonment(journal.state), opening] if journal.state.open else [opening]
        entries = resume.resumption(journal.state, opening)
        if changes := resume.changes(journal.state, self._plan.checksums, opening):
            warnings.warn(f"The tools are not those that this run had: {changes}.", stacklevel=1)
        return entries

    def _get_ready(self) -> str:
        state, plan, options = self._journal.state, self._plan, self._options
        limits = state.terms or self._limits
        max_calls = limits.max_calls if options.max_calls is None else options.max_calls
        max_attempts, max_tokens = options.max_attempts or limits.max_attempts, options.max_tokens or limits.max_tokens
        self._actions, guards = plan.setup.actions, plan.guards
        if limits.actions not in ("run", self._actions) and self._actions != "deny":  # it began under a stricter agent
            self._actions, guards = limits.actions, plan.guards_under(limits.actions)
        self._rules = Rules(plan.paces, max_calls, max_attempts, guards, max_tokens)
        self._asker = Asker(plan, self._journal, self.calls, self.audience, self._relay, self._rules)
        if not state.turns:
            self._journal.sources = {}
        if self._journal.store and state.open:
            self._note_terms()
        assert state.prompt
        return state.prompt.content

    def _note_terms(self) -> None:
        state, rules, tools = self._journal.state, self._rules, self._plan.checksums
        changed = None if tools == state.tools else tools
        terms = Terms(rules.max_calls, rules.max_attempts, changed, rules.max_tokens, self._actions)
        if terms.tools is not None or not state.terms or replace(state.terms, tools=None) != terms:
            self._journal.append(terms)

    def _loop(self) -> Flow[Result]:
        while True:
            step, result = decide(self._journal.state, self._rules), None
            if isinstance(step, Ask):
                yield from self._asker.ask()
                if self._journal.store and not self._commit_follows():
                    yield from self._journal.commit()
            elif isinstance(step, Start):
                is_program = self._plan.writes_code and step.calls[0].name == self._plan.runner
                yield from self._code().enter(step.calls[0]) if is_program else self.calls.start(step)
            elif isinstance(step, Advance):
                yield from self._code().advance()
            elif isinstance(step, Wait):
                yield from self.calls.wait()
            elif isinstance(step, Record):
                entry = step.entry
                yield from self.calls.settle(entry) if isinstance(entry, ToolResult) else self._correct(entry)
            elif isinstance(step, Confirm):
                yield from self.calls.confirm(step.calls[:1] if self._plan.setup.approve else step.calls)
            elif isinstance(step, Pause):
                result = yield from self._pause(step.call)
            elif isinstance(step, Fail):
                raise step.error
            else:
                result = yield from self._finish(step.reply)
            if result is not None:
                return result

    def _commit_follows(self) -> bool:
        """Whether the next step commits with no wait, so that a reply can share its sync to disk."""
        step = decide(self._journal.state, self._rules)
        if isinstance(step, Start) and step.pace == "action":
            gate = self.calls.tools.functions[step.calls[0].name].gate
            return not (gate or self._journal.late or self._plan.writes_code)
        return isinstance(step, Finish)

    def _code(self) -> Programs:
        if self._programs is None:
            from toolhand.drivers.programs import Programs

            self._programs = Programs(self._plan, self._journal, self.calls, self.audience)
        return self._programs

    def _pause(self, call: Call) -> Flow[Result | None]:
        """A callback is never asked about an unknown outcome: one that approves all would repeat the action."""
        journal, approve = self._journal, self._plan.setup.approve
        assert journal.state.turn
        question = next(iter(journal.state.turn.questions[call.id].values()))
        if approve and question.reason == "approval":
            yield from journal.commit()
            journal.append((yield from consult(approve, question)))
            return None
        self._note_terms()
        self._keep(journal)
        sources, pending = sources_of(journal, self._plan.tools), deepcopy(journal.state.turn.pending())
        return PausedResult("", None, sources, journal.state.usage, "paused", pending, journal.id)

    def _correct(self, correction: User) -> Flow[None]:
        reply = self._journal.state.reply
        self._journal.append(correction)
        if text := "".join(self._relay.last) or (reply and reply.content):
            yield from self.audience.tell([TextDiscarded(text, correction.content)])

    def _finish(self, reply: Assistant) -> Flow[Result | None]:
        if self._output is None:
            return self._result(reply.content)
        try:
            return replace(self._result(reply.content), output=self._output.read(reply.content))
        except ArgumentError as error:
            complaint = correction(error)
        yield from self._correct(complaint)
        return None

    def _stop(self, error: BaseException, began: float) -> Flow[None]:
        """End a run that has no answer. A flow that is being closed may not wait, so then it does not."""
        can_wait = not isinstance(error, GeneratorExit)
        if self.calls.harness:
            self.calls.harness.failed(error)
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
        if journal.state.open and not self.calls.stranded:
            if (shown := self._relay.shown) and not isinstance(error, Exception):
                journal.append(Assistant(shown, finish="cancelled"))
            if isinstance(error, ToolhandError):
                reply = journal.state.reply
                error.result = self._result(reply.content if reply else shown, "failed")
            journal.append(Ended(answered=False))
        with suppress(StoreError):  # the run's own error says more, and the store is left as after a crash
            journal.release(self._holder)
        return events

    def _result(self, text: str, status: Literal["done", "failed"] = "done") -> Result:
        journal = self._journal
        sources, own = sources_of(journal, self._plan.tools), (self._plan.reader, self._plan.searcher)
        output = next((each.output for each in reversed(sources) if each.error is None and each.name not in own), None)
        return Result(text, output, sources, journal.state.usage, status, [], journal.id if journal.store else None)
