"""What a journal amounts to, and `apply`, the only thing that changes it. Each entry costs O(its own size)."""

from __future__ import annotations

from typing import Any

from toolhand.engine import view
from toolhand.engine.journal import Ended, Entry, History, Late, Pace, Spent, Started
from toolhand.messages import Assistant, Call, Message, System, ToolResult, Usage, User


class Turn:
    """One reply's calls, until all have results."""

    __slots__ = ("calls", "last_pace", "results", "running", "troubled", "waiting")

    def __init__(self, calls: tuple[Call, ...]) -> None:
        self.calls = calls
        self.waiting = {call.id: call for call in calls}
        self.running: dict[str, Pace] = {}
        self.results: dict[str, ToolResult] = {}
        self.troubled: set[str] = set()  # names of the tools whose calls went wrong
        self.last_pace: Pace | None = None


class State:
    """A conversation, and the run that is going on in it."""

    def __init__(self) -> None:
        self.system: tuple[System, ...] = ()
        self.view: list[Message] = []  # what the model sees: it only grows, or is replaced by a new list
        self.memo: dict[object, Any] = {}  # others' work on `view`, dropped with it
        self.call_ids: set[str] = set()
        self.open = False
        self.begin()

    def begin(self) -> None:
        self.start = len(self.view)  # where this run's messages begin
        self.usage = Usage()
        self.ran: dict[str, Pace] = {}
        self.turn: Turn | None = None
        self.reply: Assistant | None = None  # one with no calls, not yet judged
        self.failures = 0  # failed tries in a row
        self.failed: list[Call] = []  # the last turn's calls that went wrong
        self.complaint = ""  # what the model was told of the last failure
        self.untidy = False

    def show(self, messages: list[Message]) -> None:
        self.view, self.memo = messages, {}


def apply(state: State, entry: Entry) -> None:
    """Fold one entry into the state."""
    if isinstance(entry, ToolResult):
        _result(state, entry)
    elif isinstance(entry, Started):
        assert state.turn
        del state.turn.waiting[entry.call_id]
        state.turn.running[entry.call_id] = state.ran[entry.call_id] = state.turn.last_pace = entry.pace
    elif isinstance(entry, Assistant):
        _reply(state, entry)
    elif isinstance(entry, User):
        _user(state, entry)
    elif isinstance(entry, Ended):
        _end(state, entry)
    elif isinstance(entry, Late):
        _late(state, entry.result)
    elif isinstance(entry, Spent):
        state.usage += entry.usage
    else:
        _history(state, entry)


def _user(state: State, message: User) -> None:
    if message.correction:
        state.reply, state.complaint, state.untidy = None, message.content, True
        state.failures += 1
    else:
        state.begin()
        state.open = True
    state.view.append(message)


def _reply(state: State, reply: Assistant) -> None:
    state.usage += reply.usage
    if reply.calls:
        state.turn = Turn(reply.calls)
        state.call_ids.update(state.turn.waiting)
        state.view.append(reply)
    else:
        state.reply = reply
        state.view.extend(view.spoken(reply))


def _result(state: State, result: ToolResult) -> None:
    turn = state.turn
    assert turn
    if turn.running.pop(result.call_id, None) is None:
        del turn.waiting[result.call_id]
    turn.results[result.call_id] = result
    if result.status not in ("ok", "skipped"):
        turn.troubled.add(result.name)
    if turn.waiting or turn.running:
        return
    state.turn = None
    state.view.extend([turn.results[call.id] for call in turn.calls])
    if turn.troubled:
        _count_failure(state, turn)
    else:
        state.failures, state.failed = 0, []


def _count_failure(state: State, turn: Turn) -> None:
    """A try fails when none of its calls succeeds, or when it repeats a call that has just failed."""
    failed = [call for call in turn.calls if turn.results[call.id].status not in ("ok", "skipped")]
    before = {repr((call.name, call.arguments)) for call in state.failed}
    repeated = any(repr((call.name, call.arguments)) in before for call in failed)
    progress = any(result.status == "ok" for result in turn.results.values())
    state.failures = state.failures + 1 if repeated or not progress else 0
    state.failed, state.complaint, state.untidy = failed, turn.results[failed[0].id].content, True


def _end(state: State, end: Ended) -> None:
    state.open = False
    if not (end.answered or state.ran or (state.reply and view.spoken(state.reply))):
        # Nothing happened. Left in view, the prompt could be obeyed later, or be the very thing that is refused.
        state.show(state.view[: state.start])
    elif state.untidy:
        healed = view.healed(state.view[state.start :], state.ran, end.answered)
        if healed is not None:
            state.show(state.view[: state.start] + healed)


def _late(state: State, result: ToolResult) -> None:
    if state.open:
        state.view.append(view.late_notice(result))
    else:
        state.show(view.with_late_result(state.view, result))


def _history(state: State, history: History) -> None:
    state.system = tuple(m for m in history.messages if isinstance(m, System))
    state.show([m for m in history.messages if not isinstance(m, System)])
    state.call_ids.update(m.call_id for m in history.messages if isinstance(m, ToolResult))
    state.open = False
    state.begin()
