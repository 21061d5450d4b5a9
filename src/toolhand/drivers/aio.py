"""The asyncio driver: it awaits each effect, and never blocks the loop."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable
from typing import Any

from toolhand.effects import Flow


async def drive(flow: Flow[None]) -> AsyncGenerator[Any, None]:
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
            if type(step) is list:
                for item in step:
                    yield item
                continue
            try:
                outcome = await step.wait()
            except GeneratorExit:
                raise
            except BaseException as error:
                resume, outcome = flow.throw, error
    finally:
        flow.close()
