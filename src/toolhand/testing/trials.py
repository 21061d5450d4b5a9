"""Running scenarios, for a report or as pytest tests."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import UNSET

from toolhand.agent import Agent
from toolhand.bounds import whole
from toolhand.errors import LimitError, ModelError, UsageError
from toolhand.events import CallFinished, CallStarted, Event, RunStarted
from toolhand.result import Result, Source
from toolhand.testing.report import WAY_TO_RUN, Report, Row, Trial, check_rate, title
from toolhand.testing.scenario import Scenario, fault, judge, verify
from toolhand.testing.scenario_file import read_scenarios
from toolhand.testing.subject import Subject, functions_of

Scenarios = str | os.PathLike[str] | Scenario | Iterable[Scenario | str]
# Any other failure is the server's or the key's, and a pass rate must not blame it on the model.
_MODELS_OWN = ("context", "bad_call", "too_large", "endless", "truncated", "refusal")


def run_scenarios(
    tools: Any, scenarios: Scenarios, *, times: int = 1, on_row: Callable[[Row], object] | None = None, **options: Any
) -> Report:
    """Run each scenario `times` times. Actions do not really run unless `actions=` is given.

    Args:
        tools: A tool, a list of them, or an `Agent`. A `Tool` class gets a new object for each run.
        scenarios: The path of a scenario file, or `Scenario`s. Bare sentences expect only that no tool raises.
        on_row: Gets each scenario's row as soon as it is done.
        options: `Agent`'s, such as `model`.
    """
    whole("times", times, 1)
    listed, subject = _listed(scenarios), Subject(tools, options)
    with subject.real() as agent:
        functions = functions_of(agent)
        for scenario in listed:  # all of them, before the first request is paid for
            verify(scenario, functions)
            real = [name for name, each in functions.items() if name in scenario.results or not subject.pretends(each)]
            expected = [call.name for call in scenario.expected_calls] or [*functions]
            if not set(expected) & set(real):
                words = f"{', '.join(expected[:5])} will not really run, since an unmarked function is an action."
                if scenario.raises or (scenario.output is not UNSET and not agent._plan.setup.output):
                    raise scenario.mistake("raises" if scenario.raises else "output", f"{words} {WAY_TO_RUN}")
    rows = []
    for scenario in listed:
        rows.append(Row(scenario, [_trial(subject, scenario) for _ in range(times)]))
        if on_row:
            on_row(rows[-1])
    called = {call.name: None for row in rows for trial in row.trials for call in trial.calls}
    return Report(agent.model.name, rows, [name for name in called if subject.pretends(functions[name])])


def _trial(subject: Subject, scenario: Scenario) -> Trial:
    with subject.real() as agent:
        functions = functions_of(agent)
        subject.disarm(agent, scenario.results)
        calls, chat = _Calls(agent), agent.conversation()
        result: Result | None = None
        failure = None
        try:
            for prompt in (*scenario.before, scenario.prompt):
                if (result := chat.run(prompt)).status == "paused":
                    failure = f"paused for approval of {result.pending[0].name}"
                    break
        except (LimitError, ModelError) as error:
            if isinstance(error, ModelError) and error.kind not in _MODELS_OWN:
                raise
            result, failure = error.result, fault(scenario, calls.made) or f"{type(error).__name__}: {error}"
        if result is not None and not failure:
            failure = fault(scenario, calls.made) or judge(scenario, result, calls.made, calls.tried, functions)
        return Trial(result, calls.made, failure)


class _Calls:
    """The latest run's calls. `made` has those that reached one of the agent's own tools, in order."""

    def __init__(self, agent: Agent) -> None:
        self._names = functions_of(agent).keys()
        self._started: dict[str, Source | None] = {}
        self.tried: list[Source] = []
        agent._listeners += (self._hear,)

    def _hear(self, event: Event) -> None:
        if event.depth:
            return
        if isinstance(event, RunStarted):
            self._started, self.tried = {}, []
        elif isinstance(event, CallStarted) and event.name in self._names:
            self._started[event.id] = None
        elif isinstance(event, CallFinished):
            self.tried.append(event.source)
            if event.id in self._started:
                self._started[event.id] = event.source

    @property
    def made(self) -> list[Source]:
        return [source for source in self._started.values() if source]


def scenario_tests(
    tools: Any, scenarios: Scenarios, *, times: int = 1, min_rate: float = 1.0, **options: Any
) -> Callable[..., None]:
    """`test_shop = scenario_tests(...)` makes a pytest test of each scenario. It takes what `run_scenarios` takes."""
    import pytest

    whole("times", times, 1)
    check_rate(min_rate)

    @pytest.mark.parametrize("scenario", _listed(scenarios), ids=title)
    def test(scenario: Scenario) -> None:
        __tracebackhide__ = True
        report = run_scenarios(tools, scenario, times=times, **options)
        if report.rate < min_rate:
            pytest.fail(str(report), pytrace=False)

    return test


def _listed(scenarios: Scenarios) -> list[Scenario]:
    if isinstance(scenarios, str | os.PathLike):
        return read_scenarios(scenarios)
    given = scenarios if isinstance(scenarios, Iterable) else [scenarios]
    if not (listed := [each if isinstance(each, Scenario) else Scenario(each) for each in given]):
        raise UsageError("There are no scenarios to run.")
    return listed
