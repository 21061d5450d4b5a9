"""A program that the model wrote, from its start to its result. The model sees none of its steps, only how it ended."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from toolhand.engine.compaction import spelt, within
from toolhand.engine.turn import Turn
from toolhand.messages import Call, Status, ToolResult

_REPORT = 8000  # bytes
_READS = 100  # observations that a report lists. It lists every action


@dataclass
class Program:
    call: Call
    turn: Turn  # the model's, which waits meanwhile
    clock: str
    steps: list[Turn] = field(default_factory=list)  # of one call each

    def ended(self, why: str, status: Status, also: Iterable[ToolResult] = ()) -> ToolResult:
        """The result of a program that did not finish. `also` has results that the journal is about to get."""
        ran = self.report(("ok", "failed", "cut_off"), also)
        told = f"These calls have run already. Do not repeat an action:\n{ran}" if ran else "It had run no call."
        return ToolResult(self.call.id, self.call.name, f"{why}\n{told}", status)

    def report(self, statuses: tuple[Status, ...], also: Iterable[ToolResult] = ()) -> str:
        """The calls that ended in one of these ways."""
        results = {each.call_id: each for step in self.steps for each in step.results.values()}
        results |= {each.call_id: each for each in also}
        lines = [
            (f"{call.name}({spelt(call)}) -> {result.content[:300]}", step.last_pace in ("serial", "overlap"))
            for step in self.steps
            if (result := results.get((call := step.calls[0]).id)) and result.status in statuses
        ]
        reads = [index for index, (_, only_reads) in enumerate(lines) if only_reads]
        left_out = set(reads[_READS // 2 : -_READS // 2])
        told = [line for index, (line, _) in enumerate(lines) if index not in left_out]
        told += [f"({len(left_out):,} more, which only read, are not listed)"] * bool(left_out)
        return within(told, max(_REPORT, 90 * len(told)))
