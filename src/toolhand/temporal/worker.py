"""An agent as a Temporal worker."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any

from msgspec.json import decode
from temporalio import activity
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from toolhand.agent import Agent
from toolhand.engine.decide import Rules
from toolhand.errors import ToolhandError, UsageError
from toolhand.temporal.parts import Part
from toolhand.temporal.records import HEARD, QUEUE, Outcome, Profile, Task
from toolhand.temporal.steps import Steps
from toolhand.temporal.workflow import AgentRun, failed
from toolhand.tools.results import describe, dumps

WORKFLOWS = (AgentRun, Part)


def make_worker(client: Client, agent: Agent, *, queue: str = QUEUE, patience: float = 10, **options: Any) -> Worker:
    """A worker that does this agent's runs: `async with` it, or `await worker.run()`.

    Args:
        patience: Seconds of silence after which a worker counts as dead.
        options: For Temporal's `Worker`, such as `max_concurrent_activities`.
    """
    if not isinstance(agent, Agent):
        raise UsageError(f"A worker needs an Agent, not a {type(agent).__name__}.")
    if not (isinstance(patience, int | float) and 2 <= patience <= 86_400):
        raise UsageError(f"patience is 2 to 86,400 seconds, not {patience!r}.")
    if agent._plan.setup.protocol == "code":
        raise UsageError('protocol="code" does not run on Temporal. Use another protocol, or a Postgres store.')
    if agent.model.harness:  # a worker would run the tools that a replay stands in for
        raise UsageError("record() and replay() do not work on Temporal. Use them with agent.run.")
    _refuse_inner_pauses(agent, set())
    profile, home = _profile(agent, patience), f"{queue}@{os.urandom(8).hex()}"
    steps = Steps(client, agent._plan, profile, queue, home)
    beat = min(1.0, patience / 5)
    activities = [_activity(getattr(steps, name), beat) for name in vars(Steps) if not name.startswith("_")]
    options = {
        "activities": [*activities, _is_open],
        "max_heartbeat_throttle_interval": timedelta(seconds=beat),
        "sticky_queue_schedule_to_start_timeout": timedelta(seconds=2),
        "graceful_shutdown_timeout": timedelta(seconds=30),
        **options,
    }
    worker = _Pair(client, task_queue=queue, workflows=WORKFLOWS, **options)
    if profile.stateful or profile.timed:  # a call that had to wait for a slot here would look like a dead worker
        options.update(max_concurrent_activities=10_000, tuner=None)
        worker.own = Worker(client, task_queue=home, **options)
    return worker


class _Pair(Worker):
    """It also serves a queue that is this worker's alone."""

    own: Worker | None = None

    async def run(self) -> None:
        if self.own is None:
            return await super().run()
        async with self.own:
            return await super().run()


def _profile(agent: Agent, patience: float) -> Profile:
    plan = agent._plan
    tools = plan.tools.functions.items()
    return Profile(
        Rules(plan.paces, agent.max_calls, agent.max_attempts, plan.guards, agent.max_tokens),
        # An agent inside a call has no journal here, so to start it again could repeat its actions.
        repeatable=frozenset(name for name, f in tools if (f.mark.reads or f.mark.idempotent) and not f.nests),
        stateful=frozenset(name for name, f in tools if f.gate or (f.nests and _has_objects(f.owner, set()))),
        timed=frozenset(name for name, f in tools if f.mark.timeout and not f.mark.reads),
        typed=plan.setup.output is not None,
        consults=plan.setup.approve is not None,
        patience=patience,
    )


def _inner(agent: object, seen: set[Agent]) -> dict[str, Agent]:
    """The agents among this one's tools that have not been seen."""
    tools = agent._plan.tools.functions.values() if isinstance(agent, Agent) else ()
    found = {f.name: f.owner for f in tools if f.nests and isinstance(f.owner, Agent) and f.owner not in seen}
    seen.update(found.values())
    return found


def _has_objects(agent: object, seen: set[Agent]) -> bool:
    own = isinstance(agent, Agent) and bool(agent._plan.tools.gates)
    return own or any(_has_objects(inner, seen) for inner in _inner(agent, seen).values())


def _refuse_inner_pauses(agent: Agent, seen: set[Agent]) -> None:
    for name, inner in _inner(agent, seen).items():
        if "confirm" in inner._plan.guards.values() and not inner._plan.setup.approve:
            raise UsageError(
                f"The agent in the tool {name} can pause for approval, which a nested agent cannot do on Temporal. "
                "Give its confirmed actions to the outer agent, or give it an approve= function."
            )
        _refuse_inner_pauses(inner, seen)


def _activity(step: Callable[[Task], Awaitable[Outcome]], beat: float) -> Callable[[bytes], Awaitable[bytes]]:
    async def pulse() -> None:
        while True:
            await asyncio.sleep(beat)
            activity.heartbeat(HEARD)

    @activity.defn(name=f"toolhand.{step.__name__}")
    async def perform(given: bytes) -> bytes:
        pulsing = asyncio.create_task(pulse())
        try:
            return dumps(await step(decode(given, type=Task)))
        except RPCError:
            raise
        except Exception as error:  # a model has had its own retries, so Temporal's are only for lost workers
            raise failed(error if isinstance(error, ToolhandError) else ToolhandError(describe(error))) from None
        finally:
            pulsing.cancel()

    return perform


@activity.defn(name="toolhand.is_open")
async def _is_open(id: str) -> bool:
    try:
        status = (await activity.client().get_workflow_handle(id).describe()).status
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return False
    return status in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
