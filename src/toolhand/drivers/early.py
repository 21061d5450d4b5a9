"""Observations that start while their reply is still streaming. The journal hears of one only if the reply holds."""

from __future__ import annotations

from collections.abc import Callable

from toolhand.drivers.job import CallJob
from toolhand.messages import Call
from toolhand.tools.toolset import Toolset


class Early:
    def __init__(self, tools: Toolset, room: int, make: Callable[[Call, int], CallJob]) -> None:
        self._tools, self._room, self._make = tools, room, make
        self._jobs: dict[int, CallJob] = {}  # by place in the reply
        self._seen = 0
        self._barred = False

    def offer(self, call: Call) -> None:
        """Take the reply's next call, and start it if that can do no harm."""
        place, self._seen = self._seen, self._seen + 1
        name = self._tools.resolve(call.name)
        if name is None or self._tools.functions[name].pace == "action" or place >= self._room:
            self._barred = True
        if self._barred or call.problem or not name:
            return
        if (function := self._tools.functions[name]).pace != "overlap" or function.nests:  # its journal needs its place
            return
        try:
            job = self._make(Call(call.id, name, call.arguments), place)
        except Exception:  # it is refused again, with the reason, in its turn
            return
        if job.gate is None or (not job.gate.closed and job.gate.try_enter(job)):
            self._jobs[place] = job
            job.start(inline=False)

    def adopt(self, call: Call, place: int) -> CallJob | None:
        """The job that is already at work on this call of the whole reply."""
        job = self._jobs.get(place)
        if job is None or (job.call.name, repr(job.call.arguments)) != (call.name, repr(call.arguments)):
            return None
        job.call = call
        return self._jobs.pop(place)

    def drop(self) -> None:
        """Give up on those that were not adopted."""
        for job in self._jobs.values():
            job.cancel()
        self._jobs, self._seen, self._barred = {}, 0, False
