"""How scenarios went: a table of pass rates, and why runs failed."""

from __future__ import annotations

from collections import Counter

from msgspec import Struct

from toolhand.errors import UsageError
from toolhand.result import Result, Source
from toolhand.terminal import visible
from toolhand.testing.scenario import Scenario

_MOST_REASONS, _LONGEST_TITLE = 3, 70


class Trial(Struct, frozen=True):
    """One run. `calls` are those that reached a tool or its substitute, and `failure` is None if it passed."""

    result: Result | None
    calls: list[Source]
    failure: str | None


class Row(Struct, frozen=True):
    scenario: Scenario
    trials: list[Trial]

    @property
    def passed(self) -> int:
        return sum(trial.failure is None for trial in self.trials)

    @property
    def rate(self) -> float:
        return self.passed / len(self.trials)

    @property
    def raised(self) -> list[Source]:
        """The calls in which a tool raised, each with its `arguments` and `exception`."""
        return [call for trial in self.trials for call in trial.calls if isinstance(call.exception, Exception)]


class Report(Struct, frozen=True):
    """`str(report)` is the table. `pretended` names the actions that were called, and did not really run."""

    model: str
    rows: list[Row]
    pretended: list[str]

    @property
    def rate(self) -> float:
        """The share of all runs that passed."""
        return sum(row.passed for row in self.rows) / sum(len(row.trials) for row in self.rows)

    def check(self, min_rate: float = 1.0) -> None:
        """Raise `AssertionError`, with the table, unless each scenario passed at least that share of its runs."""
        __tracebackhide__ = True
        check_rate(min_rate)
        if any(row.rate < min_rate for row in self.rows):
            raise AssertionError(f"A scenario passed less than {min_rate:.0%} of its runs.\n{self}")

    def __bool__(self) -> bool:
        """So that `assert report` can fail."""
        return self.rate == 1

    def __str__(self) -> str:
        lines = [f"{'Passed':>9}  Rate  Scenario"]
        for row in self.rows:
            lines.append(_line(row.passed, len(row.trials), title(row.scenario)))
            reasons = Counter(trial.failure for trial in row.trials if trial.failure)
            lines += [f"{'':17}  {count}x {_flat(why, 600)}" for why, count in reasons.most_common(_MOST_REASONS)]
            lines += [f"{'':17}  and {len(reasons) - _MOST_REASONS} other reasons"] * (len(reasons) > _MOST_REASONS)
        totals = sum(row.passed for row in self.rows), sum(len(row.trials) for row in self.rows)
        lines.append(_line(*totals, f"in all, on {self.model}"))
        if authors := dict.fromkeys(row.scenario.written_by for row in self.rows if row.scenario.written_by):
            lines.append(f"Model-written by {', '.join(authors)}: a failure there may be the scenario's own fault.")
        if self.pretended:
            lines.append(
                f"Not really run, and so not tested: {', '.join(self.pretended)}. An unmarked function is an action. "
                f"{WAY_TO_RUN}"
            )
        return visible("\n".join(lines))


WAY_TO_RUN = 'Mark one that only reads with @observation, or allow actions with actions="run" (--actions run).'


def check_rate(rate: float) -> None:
    if type(rate) not in (int, float) or not 0 <= rate <= 1:
        raise UsageError(f"min_rate is a share from 0 to 1, such as 0.8, not {rate!r}.")


def title(scenario: Scenario) -> str:
    return "[model-written] " * bool(scenario.written_by) + _flat(scenario.title, _LONGEST_TITLE)


def _line(passed: int, runs: int, words: str) -> str:
    return f"{f'{passed}/{runs}':>9} {100 * passed // runs:>4}%  {words}"


def _flat(text: str, longest: int) -> str:
    text = " ".join(text.splitlines())
    return text if len(text) <= longest else f"{text[: longest - 3]}..."
