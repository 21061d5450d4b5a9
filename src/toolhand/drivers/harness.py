"""Where a test double reaches past the model into the runs that use it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from toolhand.drivers.job import CallJob
from toolhand.tools.job import RUNNING

if TYPE_CHECKING:
    from toolhand.messages import Call, ToolResult
    from toolhand.models.model import Model
    from toolhand.tools.function import Function


class Harness:
    """As it stands, it changes nothing. Any thread may call it."""

    def admit(self, model: Model) -> None:
        """Raise if an agent with this model may not run inside one of the harnessed run's calls."""

    def job(self, call: Call, function: Function, *rest: Any) -> CallJob:
        """Takes what `CallJob` takes. The job may never be started."""
        return CallJob(call, function, *rest)

    def ended(self, call: Call, result: ToolResult, job: CallJob | None) -> None:
        """Hear how a call ended. One whose arguments did not fit has no job."""

    def chance(self, code: str, clock: str, seed: str) -> tuple[str, str]:
        """The time and the random seed that a program gets."""
        return clock, seed

    def failed(self, error: BaseException) -> None:
        """Hear that a run ended with no answer."""


def harness_for(model: Model) -> Harness | None:
    """The model's own, or else that of the run which this one is inside."""
    job = RUNNING.get()
    while job:
        if isinstance(job, CallJob) and job.harness:
            job.harness.admit(model)
            return model.harness or job.harness
        job = job.parent
    return model.harness
