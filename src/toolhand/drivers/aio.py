"""The asyncio driver: it awaits each effect, so that the loop stays free."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable
from typing import TYPE_CHECKING, Any

from toolhand.effects import Brake, Flow, T, keeping

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_driven: set[Brake] = set()


async def drive(flow: Flow[None], brake: Brake) -> AsyncGenerator[Any, None]:
    """Perform a flow's effects, and yield what it has for its reader."""
    from asyncio import current_task

    resume: Callable[[Any], Any] = flow.send
    outcome: Any = None
    try:
        _driven.add(brake)
        while True:
            try:
                step = resume(outcome)
            except StopIteration:
                return
            resume, outcome = flow.send, None
            if brake.pulled:
                return
            if isinstance(step, list):
                for item in step:
                    yield item
                continue
            try:
                brake.waiter = current_task()
                outcome = await step.wait()
            except BaseException as error:
                if isinstance(error, GeneratorExit):
                    raise
                if brake.acknowledge():
                    return
                resume, outcome = flow.throw, error
            finally:
                brake.waiter = None
    finally:
        _driven.discard(brake)
        flow.close()


def is_alone() -> bool:
    """Whether no other flow could use the loop while this one waits."""
    return len(_driven) == 1


async def perform(flow: Flow[T]) -> T:
    """The value of a flow that has no reader."""
    values: list[T] = []
    async for _ in drive(keeping(flow, values), Brake()):
        pass
    return values[0]


def loop() -> AbstractEventLoop:
    from asyncio import get_running_loop

    return get_running_loop()
