"""What a journal amounts to, and `apply`, the only thing that changes it. Each entry costs O(its own size)."""

from __future__ import annotations

import re
from typing import Any

from msgspec.structs import replace

from toolhand.engine import compaction, view
from toolhand.engine.journal import (
    Asked,
    Compacted,
    Decided,
    Ended,
    Entered,
    Entry,
    History,
    Late,
    Pace,
    Resumed,
    Returned,
    Spent,
    Started,
    Stepped,
    Terms,
)
from toolhand.engine.program import Program
from toolhand.engine.turn import Turn
from toolhand.memo import rewound
from toolhand.messages import Assistant, Call, Json, Message, System, ToolResult, Usage, User

_NAMED = r"handle://(\d{1,9})"


class State:
    """A conversation, and the run that is going on in it."""

    def __init__(self) -> None:
        self.system: tuple[System, ...] = ()
        self.view: list[Message] = []  # what the model sees: it only grows, or is replaced by a new list
        self.memo: dict[object, Any] = {}  # others' work on `view`
        self.call_ids: dict[str, int] = {}  # each call's number, which its key and its handle carry
        self.count = 0  # the last number given
        self.handles: dict[str, ToolResult] = {}  # each with the result that it came from, as it first was
        self.actions: list[tuple[Call, ToolResult]] = []  # all that ever started
        self.summary: str | None = None  # if set, the view opens with the request for notes and the notes
        self.window: int | None = None  # in tokens, as guessed from the server's refusals
        self.asked: set[str] = set()  # the ids of all that has ever been pending
        self.values: dict[str, Any] = {}  # by call
        self.tools: dict[str, int] | None = None
        self.open = False
        self.begin(None)

    def begin(self, prompt: User | None) -> None:
        self.prompt = prompt
        self.terms: Terms | None = None
        self.turns: list[Turn] = []
        self.answered = self.has_paused = False
        self.start = len(self.view)  # where this run's messages begin
        self.earlier = (self.view, self.start, self.summary, self.window)
        self.usage = Usage()
        self.program: Program | None = None  # while one is open, `turn` is its step
        self.programs: dict[str, Pace] = {}  # those that have ended, as "action" if they ran one
        self.idle_programs = 0  # that ran no call, and so count as one
        self.repeats: dict[tuple[str, str], tuple[Json, int]] = {}  # by tool and result: the arguments, and how often
        self.ran: dict[str, Pace] = {}
        self.turn: Turn | None = None
        self.reply: Assistant | None = None  # one with no calls, not yet judged
        self.failures = 0  # failed tries in a row
        self.failed: list[Call] = []  # the last turn's calls that went wrong
        self.complaint = ""  # what the model was told of the last failure
        self.untidy = False

    @property
    def calls_spent(self) -> int:
        return len(self.ran) + self.idle_programs

    def show(self, messages: list[Message], same: int = 0) -> None:
        """Replace the view. At least its first `same` messages stay as they are, and so does the work on them."""
        while same < min(len(messages), len(self.view)) and messages[same] is self.view[same]:
            same += 1
        self.view, self.memo = messages, rewound(self.memo, same)


def apply(state: State, entry: Entry) -> None:
    """Fold one entry into the state."""
    if isinstance(entry, ToolResult):
        _result(state, entry)
    elif isinstance(entry, Started):
        assert state.turn
        state.turn.start(entry)
        state.ran[entry.call_id] = entry.pace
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
    elif isinstance(entry, Stepped):
        assert state.program
        state.program.steps.append(_open_turn(state, (entry.call,)))
    elif isinstance(entry, Entered):
        assert state.turn
        state.program, state.turn = Program(state.turn.waiting[entry.call_id], state.turn, entry.clock), None
    elif isinstance(entry, Compacted):
        _compacted(state, entry)
    elif isinstance(entry, Returned):
        state.values[entry.call_id] = entry.value
    elif isinstance(entry, Terms):
        state.terms, state.tools = entry, state.tools if entry.tools is None else entry.tools
    elif isinstance(entry, Asked):
        _asked(state, entry)
    elif isinstance(entry, Decided):
        assert state.turn
        state.turn.decide(entry)
    elif isinstance(entry, Resumed):
        _resumed(state)
    else:
        _history(state, entry)


def _user(state: State, message: User) -> None:
    if message.correction:
        state.reply, state.complaint, state.untidy = None, message.content, True
        state.failures += 1
    else:
        state.begin(message)
        state.open = True
        _skip_named(state, message)
    state.view.append(message)


def _reply(state: State, reply: Assistant) -> None:
    state.usage += reply.usage
    if reply.calls:
        _open_turn(state, reply.calls)
        state.view.append(reply)
    else:
        state.reply = reply
        state.view.extend(view.spoken(reply))


def _open_turn(state: State, calls: tuple[Call, ...]) -> Turn:
    state.turn = Turn(calls)
    state.turns.append(state.turn)
    for call in calls:
        state.call_ids[call.id] = state.count = state.count + 1
    return state.turn


def _leave(state: State, program: Program) -> None:
    paces = {state.ran.get(step.calls[0].id) for step in program.steps} - {None}
    state.turn, state.program = program.turn, None
    state.programs[program.call.id] = "action" if "action" in paces else "serial"
    state.idle_programs += not paces


def _result(state: State, result: ToolResult) -> None:
    if state.program and result.call_id == state.program.call.id:
        _leave(state, state.program)
    turn = state.turn
    assert turn
    turn.end(result)
    for handle in result.handles:
        state.handles[handle] = result
    if turn.waiting or turn.running:
        return
    state.turn = None
    for call in turn.calls:
        result = turn.results[call.id]
        by_hand = call.id in turn.verdicts and result.status == "ok"
        if by_hand or (state.ran.get(call.id) == "action" and result.status != "skipped"):
            state.actions.append((call, result))
        if state.program:
            return
        state.view.append(_with_reminder(state, call, result) if result.status == "ok" else result)
    if turn.troubled or turn.denied:
        _count_failure(state, turn)
    else:
        state.failures, state.failed = 0, []


def _with_reminder(state: State, call: Call, result: ToolResult) -> ToolResult:
    """A model that goes round in a circle is told so. One second look is ordinary, and passes."""
    arguments, count = state.repeats.get((call.name, result.content), (None, 0))
    count = count + 1 if arguments == call.arguments and not result.images else 1
    state.repeats[call.name, result.content] = call.arguments, count
    if count < 3 or count > len(state.turns):
        return result  # copies within one reply were asked for together
    reminder = f"[You have made this same call {count} times, with the same result. Do something else, or answer.]"
    return replace(result, content=f"{result.content}\n{reminder}")


def _count_failure(state: State, turn: Turn) -> None:
    """A try fails when none of its calls succeeds, or when it repeats a call that has just failed."""
    failed = [call for call in turn.calls if turn.results[call.id].status not in ("ok", "skipped")]
    before = {repr((call.name, call.arguments)) for call in state.failed}
    repeated = any(repr((call.name, call.arguments)) in before for call in failed)
    progress = any(result.status == "ok" for result in turn.results.values())
    state.failures = state.failures + 1 if repeated or not progress else 0
    state.failed, state.complaint, state.untidy = failed, turn.results[failed[0].id].content, True


def _end(state: State, end: Ended) -> None:
    state.open, state.answered = False, end.answered
    acted = state.ran or state.has_paused
    if not (end.answered or acted or (state.reply and view.spoken(state.reply))):
        # Nothing happened. Left in view, the prompt could be obeyed later, or be the very thing that is refused.
        earlier, state.start, state.summary, state.window = state.earlier
        state.show(earlier[: state.start], state.start if earlier is state.view else 0)
    elif state.untidy:
        healed = view.healed(state.view[state.start :], state.ran | state.programs, end.answered)
        if healed is not None:
            state.show(state.view[: state.start] + healed, state.start)


def _asked(state: State, asked: Asked) -> None:
    assert state.turn
    state.turn.ask(asked)
    state.asked.update(each.id for each in asked.pending)
    state.has_paused = True


def _resumed(state: State) -> None:
    if turn := state.turn:
        for asked in turn.unknown():
            _asked(state, asked)
        turn.put_back(set(turn.running))
    elif not state.open:
        assert state.prompt
        state.open, state.reply, state.failures = True, None, 0
        if len(state.view) == state.start:
            state.view.append(state.prompt)
        elif isinstance(state.view[-1], Assistant):
            state.view.append(User("Your reply was broken off. Give it again, whole.", correction=True))
            state.untidy = True


def _late(state: State, result: ToolResult) -> None:
    if state.open:
        state.view.append(view.late_notice(result))
    else:
        state.show(view.with_late_result(state.view, result))
    for handle in result.handles:
        state.handles[handle] = result
    for index in reversed(range(len(state.actions))):
        if (call := state.actions[index][0]).id == result.call_id:
            state.actions[index] = call, result
            break


def _compacted(state: State, entry: Compacted) -> None:
    state.window, ids = entry.window or state.window, set(entry.shelved)
    messages: list[Message] = []
    edited = bool(entry.notes)
    for message in state.view:
        if isinstance(message, ToolResult) and message.call_id in ids:
            number, edited = state.call_ids[message.call_id], True
            state.handles.setdefault(compaction.handle(number), message)
            message = compaction.shelved(message, number)
        messages.append(view.unbound(message) if edited else message)
    if entry.notes:
        prompt = messages[state.start : state.start + 1] if entry.cut > state.start else []
        messages = [compaction.REQUEST_FOR_NOTES, Assistant(entry.notes), *prompt, *messages[entry.cut :]]
        state.start, state.summary = 2 + max(0, state.start - entry.cut), entry.summary
        if compaction.ALL_ACTIONS in entry.notes:
            state.handles[compaction.ALL_ACTIONS] = ToolResult("", "", "")
    state.show(messages)


def _skip_named(state: State, message: Message) -> None:
    """Numbers go on after any handle from outside, so that another conversation's is never taken for ours."""
    if "handle://" in message.content:
        state.count = max([state.count, *map(int, re.findall(_NAMED, message.content))])


def _history(state: State, history: History) -> None:
    state.system = tuple(m for m in history.messages if isinstance(m, System))
    state.show([m for m in history.messages if not isinstance(m, System)])
    calls = {call.id: call for m in history.messages if isinstance(m, Assistant) for call in m.calls}
    for message in history.messages:
        _skip_named(state, message)
    for message in history.messages:
        if isinstance(message, ToolResult):
            state.call_ids[message.call_id] = state.count = state.count + 1
            if message.name in history.actions and message.status in ("ok", "failed", "cut_off"):
                state.actions.append((calls[message.call_id], message))
    state.open = False
    state.begin(None)
