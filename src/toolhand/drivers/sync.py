"""The sync driver: it blocks on each effect, on the caller's thread, and needs no event loop."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any

from toolhand.effects import Brake, Flow, T, keeping


def drive(flow: Flow[None], brake: Brake) -> Generator[Any, None, None]:
    """Perform a flow's effects, and yield what it has for its reader."""
    resume: Callable[[Any], Any] = flow.send
    outcome: Any = None
    try:
        while True:
            try:
                step = resume(outcome)
            except StopIteration:
                return
            resume, outcome = flow.send, None
            if brake.pulled:
                return
            if isinstance(step, list):
                yield from step
                continue
            try:
                outcome = step.block()
            except BaseException as error:
                resume, outcome = flow.throw, error
    finally:
        flow.close()


def perform(flow: Flow[T]) -> T:
    """The value of a flow that has no reader."""
    values: list[T] = []
    for _ in drive(keeping(flow, values), Brake()):
        pass
    return values[0]
