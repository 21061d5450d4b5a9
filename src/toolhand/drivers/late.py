"""Calls that a run stopped waiting for, but that went on: a thread cannot be stopped."""

from __future__ import annotations

from toolhand.drivers.job import CallJob
from toolhand.effects import Flow
from toolhand.engine.journal import Late
from toolhand.stores.journal import Journal
from toolhand.tools.gate import GRACE


def record(journal: Journal) -> None:
    """Write down how those that have ended since really ended. No call may be open."""
    for job in [job for job in journal.late if job.outcome]:
        journal.late.remove(job)
        if job.outcome[0].status != "cut_off":
            journal.append(Late(job.outcome[0]))


def obstacle(journal: Journal, job: CallJob) -> Flow[str | None]:
    """Wait for late actions before starting an action, and say why it must not run, if so.

    The model wrote the call without knowing how they end. If it is to the same tool, it may well be a repeat.
    """
    for earlier in journal.late:
        if job.function.mark.reads or earlier.function.mark.reads:
            continue
        yield from earlier.until_ended(earlier.deadline + GRACE)
        if earlier.call.name != job.call.name:
            continue
        if earlier.outcome is None:
            return f"An earlier call to {job.call.name} is still running, and may yet take effect."
        if earlier.outcome[0].status != "cut_off":
            return f"An earlier call to {job.call.name} has only now ended. Read its result, then call again if needed."
    return None
