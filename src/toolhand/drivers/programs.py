"""A run's programs. Each call that one makes becomes a step in the journal, which the engine treats as any other."""

from __future__ import annotations

import threading
from collections.abc import Callable
from datetime import datetime
from time import perf_counter
from typing import Any

from toolhand.drivers.audience import Audience
from toolhand.drivers.calls import Calls
from toolhand.drivers.plan import Plan
from toolhand.effects import Blocking, Flow
from toolhand.engine.compaction import handle
from toolhand.engine.journal import Entered, Returned, Stepped
from toolhand.engine.program import Program
from toolhand.engine.turn import Turn
from toolhand.errors import ArgumentError
from toolhand.events import CallFinished, CallStarted
from toolhand.messages import Call, ToolResult
from toolhand.protocols.code import Failure, Sandbox, Wanted
from toolhand.result import Source
from toolhand.stores.journal import Journal
from toolhand.tools.previews import present
from toolhand.tools.results import MAX_CHARACTERS, Walk, encodable, shorten
from toolhand.tools.threads import POOL

_MOST_OUTPUT = 200 * MAX_CHARACTERS


def _interruptible(work: Callable[..., Any], **arguments: Any) -> Any:
    """Monty does not return for a signal, so the main thread waits where Ctrl-C can reach it."""
    if threading.current_thread() is not threading.main_thread():
        return work(**arguments)
    return POOL.call(lambda: work(**arguments))


class Programs:
    """A program that was begun elsewhere runs again from its start, on the recorded results, and repeats no call."""

    def __init__(self, plan: Plan, journal: Journal, calls: Calls, audience: Audience) -> None:
        self._plan, self._journal, self._calls, self._audience = plan, journal, calls, audience
        self._sandbox: Sandbox | None = None
        self._wanted: Wanted | None = None  # the call that the sandbox waits on
        self._count = 0  # of the calls that it has made
        self._began = 0.0

    def enter(self, call: Call) -> Flow[None]:
        try:
            self._calls.tools.functions[call.name].bind(call.arguments)
            if not isinstance(call.arguments["code"], str):
                raise TypeError("code must be a string.")
            if hazard := self._plan.library.hazard(call.arguments["code"]):
                raise ArgumentError(hazard)
        except Exception as error:
            return (yield from self._calls.reject(call, error))
        self._journal.append(Entered(call.id, datetime.now().astimezone().isoformat()))
        yield from self._audience.tell([CallStarted(call.id, call.name, call.arguments)])

    def advance(self) -> Flow[None]:
        journal, library = self._journal, self._plan.library
        program, answer = journal.state.program, dict[str, Any]()
        assert program
        code = program.call.arguments["code"]
        if self._sandbox is None:
            chance = program.clock, f"{journal.nonce} {program.call.id}"
            if harness := self._calls.harness:
                chance = harness.chance(code, *chance)
            self._began = perf_counter()
            self._sandbox = Sandbox(code, library.names, *chance)
        sandbox = self._sandbox
        if self._wanted:
            step = program.steps[self._count - 1]
            result = step.results[step.calls[0].id]
            if result.status not in ("ok", "failed"):  # no `except` may hide these from the model
                why = f"The program stopped in line {self._wanted.line}, at {self._wanted.name}. {result.content}"
                return (yield from self._end(program, program.ended(why, "denied" if step.denied else "failed")))
            answer = self._answer(step, result)
        outcome = yield Blocking(lambda: _interruptible(sandbox.advance, **answer))
        if isinstance(outcome, Wanted):
            self._wanted, self._count = outcome, self._count + 1
            if self._count > len(program.steps):
                return journal.append(Stepped(library.read(outcome, f"step{journal.state.count + 1}", code)))
            recorded = program.steps[self._count - 1].calls[0]
            if library.read(outcome, recorded.id, code) == recorded:
                return None
        if isinstance(outcome, Failure):
            printed = f"It printed:\n{shorten(sandbox.printed)[-4000:]}\n" if sandbox.printed else ""
            result = program.ended(f"{printed}{shorten(outcome.words)[-4000:]}", "failed")
        elif outcome or self._count < len(program.steps):
            result = program.ended("The program was resumed, took another course, and was stopped.", "failed")
        else:
            result = self._finished(program, sandbox)
        yield from self._end(program, result)

    def close(self) -> None:
        if self._sandbox:
            self._sandbox.close()
        self._sandbox, self._wanted, self._count = None, None, 0
        if not self._journal.state.program:
            self._journal.memo.pop("program", None)

    def _answer(self, step: Turn, result: ToolResult) -> dict[str, Any]:
        journal, id = self._journal, result.call_id
        if result.status == "failed":
            return {"error": result.content.removeprefix("The tool raised ")}
        if (given := step.verdicts.get(id)) and given.verdict == "result":
            return {"value": given.value}
        if found := journal.memo.get("program", {}).get(id) or journal.value(id):
            return {"value": found[0]}
        return {"error": f"The call ran, but its result cannot be given to a program. {result.content[:300]}"}

    def _finished(self, program: Program, sandbox: Sandbox) -> ToolResult:
        """Its output, and word of any failure that it caught."""
        call, handles = program.call, self._calls.handles
        text = sandbox.printed + ("" if sandbox.value is None else Walk(_MOST_OUTPUT).text(sandbox.value))
        name = handle(self._journal.state.call_ids[call.id])
        text, _, objects = present(
            text.strip() or "The program printed nothing.", name, handles.limit, self._plan.reader
        )
        handles.keep(objects)
        if objects and self._journal.store:
            self._journal.append(Returned(call.id, encodable(objects[name])))
        if failed := program.report(("failed",)):
            text = f"{text}\n[These calls failed:\n{failed}]"
        images = [image for step in program.steps for each in step.results.values() for image in each.images]
        return ToolResult(call.id, call.name, text, "ok", tuple(images[-10:]), tuple(objects))

    def _end(self, program: Program, result: ToolResult) -> Flow[None]:
        call, problem = program.call, None if result.status == "ok" else result.content
        source = Source(call.name, call.arguments, None if problem else result.content, result.content, problem)
        self._journal.append(result)
        self.close()
        yield from self._journal.commit()
        yield from self._audience.tell([CallFinished(call.id, source, perf_counter() - self._began)])
