"""One reply's calls, from the reply until all have results."""

from __future__ import annotations

from toolhand.engine.journal import Asked, Decided, Pace, Started
from toolhand.messages import Call, ToolResult
from toolhand.result import Pending


class Turn:
    """Dicts stand for sets: the garbage collector need not visit a dict of plain values, and runs keep every turn."""

    def __init__(self, calls: tuple[Call, ...]) -> None:
        self.calls = calls
        self.waiting = {call.id: call for call in calls}
        self.running: dict[str, Pace] = {}
        self.results: dict[str, ToolResult] = {}
        self.troubled: dict[str, None] = {}  # names of the tools whose calls went wrong
        self.denied = False
        self.last_pace: Pace | None = None
        self.starts: dict[str, tuple[Started, ...]] = {}
        self.again: dict[str, None] = {}  # waiting calls that have started before
        self.questions: dict[str, dict[str, Pending]] = {}  # the open ones, by call and then by their own id
        self.verdicts: dict[str, Decided] = {}
        self.passed_in: dict[str, list[Decided]] = {}  # answers for the agent inside a call
        self.answered: dict[str, None] = {}  # calls whose inner agent has an answer that it has not yet seen

    def is_held_up(self, call_id: str) -> bool:
        return bool(self.questions.get(call_id)) and call_id not in self.answered

    def pending(self) -> list[Pending]:
        return [each for id in self.waiting if id in self.questions for each in self.questions[id].values()]

    def unknown(self) -> list[Asked]:
        """What must be asked if the running calls' process is dead.

        Each question has a new id, so that a late copy of an earlier approval cannot run the action again.
        """
        lost = [call for call in self.calls if call.id in self.running and not self.starts[call.id][-1].repeatable]
        return [
            Asked(c.id, (Pending(f"{c.id}:{len(self.starts[c.id])}", c.name, c.arguments, "unknown_outcome"),))
            for c in lost
        ]

    def start(self, entry: Started) -> None:
        id = entry.call_id
        del self.waiting[id]
        self.running[id] = self.last_pace = entry.pace
        self.starts[id] = (*self.starts.get(id, ()), entry)
        self._settle(id)

    def end(self, result: ToolResult) -> None:
        id = result.call_id
        if self.running.pop(id, None) is None:
            del self.waiting[id]
            self._settle(id)
        self.results[id] = result
        if result.status == "denied":
            self.denied = True
        elif result.status not in ("ok", "skipped"):
            self.troubled[result.name] = None

    def ask(self, entry: Asked) -> None:
        if entry.call_id in self.running:
            self.put_back({entry.call_id})
        self.questions[entry.call_id] = {each.id: each for each in entry.pending}
        if any(each.reason == "unknown_outcome" and not _is_inner(each.id, entry.call_id) for each in entry.pending):
            self.verdicts.pop(entry.call_id, None)  # the approval has been spent

    def decide(self, entry: Decided) -> None:
        call_id = next(id for id, open in self.questions.items() if entry.id in open)
        del self.questions[call_id][entry.id]
        if _is_inner(entry.id, call_id):
            self.passed_in.setdefault(call_id, []).append(entry)
            self.answered[call_id] = None
        else:
            self.verdicts[call_id] = entry

    def put_back(self, ids: set[str]) -> None:
        """Make running calls wait again, in their old places."""
        self.waiting = {call.id: call for call in self.calls if call.id in ids or call.id in self.waiting}
        self.running = {id: pace for id, pace in self.running.items() if id not in ids}
        self.again |= dict.fromkeys(ids)
        self.last_pace = None

    def _settle(self, id: str) -> None:
        if self.questions or self.again:
            self.questions.pop(id, None)
            self.again.pop(id, None)
            self.answered.pop(id, None)


def _is_inner(pending_id: str, call_id: str) -> bool:
    return pending_id.startswith(f"{call_id}/")
