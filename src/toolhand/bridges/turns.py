"""The order of one reply's calls, in frameworks that start them all at once.

An action starts when the earlier calls have ended, and runs alone. If it does not succeed, the later ones are skipped.
Calls of other replies, and so of other runs, never wait here.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Hashable, Iterable
from time import monotonic

from toolhand.bridges.outgoing import CallFailed, Export
from toolhand.drivers import aio, sync
from toolhand.effects import Flow, Mailbox

PATIENCE = 1.0  # seconds for which a call waits for the framework to start an earlier one
UNFINISHED = "has not finished, or waits for approval."


class Turn:
    """`expected` is the reply's calls, by id. Where that cannot be known, calls count in the order that they join."""

    def __init__(self, expected: Iterable[tuple[Hashable, Export]] = ()) -> None:
        self._expected = {id: Place(self, tool) for id, tool in expected}
        self._places = dict(self._expected)
        self._lock = threading.Lock()

    def join(self, id: Hashable, tool: Export) -> Place:
        """A call that joins again keeps its position, unless all have ended: then the whole turn is run again."""
        place = Place(self, tool)
        place.joined = True
        with self._lock:
            if id in self._places and all(each.ended for each in self._places.values()):
                self._places = dict(self._expected)
            self._places[id] = place
        return place

    def places(self) -> list[Place]:
        with self._lock:
            return list(self._places.values())


class Place:
    """A call's place in its turn. `with` or `async with` waits for it, or raises `CallFailed` for a skipped call."""

    joined = ended = False
    failure: str | None = None

    def __init__(self, turn: Turn, tool: Export) -> None:
        self._turn, self._tool = turn, tool
        self._news: Mailbox[None] = Mailbox(timeout=PATIENCE / 4)

    def end(self, failure: str | None = None) -> None:
        """Only the first end counts."""
        if not self.ended:
            self.failure, self.ended = failure, True
            for place in self._turn.places():
                place._news.put(None)

    def _wait(self) -> Flow[None]:
        deadline = monotonic() + PATIENCE
        while earlier := self._earlier():
            if any(place.joined and not place.ended for place in earlier):
                yield self._news
                deadline = monotonic() + PATIENCE
            elif failed := next((place for place in earlier if place.failure and place._is_action), None):
                raise skipped(failed._tool.name, failed.failure or UNFINISHED)
            elif not (absent := [place for place in earlier if not place.joined]):
                return
            elif monotonic() < deadline:
                yield self._news
            # An approved call comes back without those that ran before the pause.
            elif not self._tool.confirm and (missing := next((p for p in absent if p._is_action), None)):
                raise skipped(missing._tool.name, "was not started.")
            else:
                return

    def _earlier(self) -> list[Place]:
        places = self._turn.places()
        before = places[: places.index(self)] if self in places else []
        return [place for place in before if self._is_action or place._is_action or self._both_serial(place)]

    def _both_serial(self, other: Place) -> bool:
        return self._tool.function.pace == other._tool.function.pace == "serial"

    @property
    def _is_action(self) -> bool:
        return self._tool.function.pace == "action"

    def __enter__(self) -> None:
        try:
            sync.perform(self._wait())
        except BaseException as error:
            self.__exit__(None, error, None)
            raise

    async def __aenter__(self) -> None:
        try:
            await aio.perform(self._wait())
        except BaseException as error:
            self.__exit__(None, error, None)
            raise

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, CallFailed):
            self.end(f"failed: {error}")  # with its words, since smolagents shows only the first error that it sees
        else:
            self.end(None if error is None else UNFINISHED)

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.__exit__(kind, error, trace)


def skipped(earlier: str, why: str) -> CallFailed:
    return CallFailed(f"Not run. Call it again if it is still needed. The earlier call to {earlier} {why}")


def alone(tool: Export) -> Place:
    """For a call that belongs to no reply, or is its only one."""
    return Turn().join(None, tool)


_turns: dict[int, Turn] = {}


def turn_of(reply: object, expected: Iterable[tuple[Hashable, Export]] = ()) -> Turn:
    """The one turn of an object that stands for a reply. Ids will not do: some servers repeat them in every run."""
    if (turn := _turns.get(id(reply))) is None:
        new = Turn(expected)
        if (turn := _turns.setdefault(id(reply), new)) is new:
            weakref.finalize(reply, _turns.pop, id(reply)).atexit = False
    return turn
