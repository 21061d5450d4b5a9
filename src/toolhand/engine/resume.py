"""How a run that was left open is answered, taken up again, or closed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from toolhand.engine.decide import UNKNOWN
from toolhand.engine.journal import Decided, Ended, Entry, Resumed
from toolhand.engine.state import State
from toolhand.engine.turn import Turn
from toolhand.errors import Conflict, UsageError
from toolhand.messages import Call, Status, ToolResult
from toolhand.result import Pending


def pending(state: State, *, held: bool) -> list[Pending]:
    """What waits for an answer. If nobody holds the conversation, its running calls have lost their process."""
    if state.turn is None:
        return []
    return [each for asked in ([] if held else state.turn.unknown()) for each in asked.pending] + state.turn.pending()


def resumption(state: State, answers: Sequence[Decided]) -> list[Entry]:
    """The entries with which a new holder goes on. It raises, and so changes nothing, if one answer is wrong."""
    if state.prompt is None:
        raise UsageError("This conversation has no run to resume. Check its id and the agent's store.")
    open = [each.id for each in pending(state, held=False)]
    for answer in answers:
        if answer.id in open:
            continue
        if answer.id in state.asked:
            raise Conflict(f"{answer.id!r} has been answered already, or its run has moved on.")
        raise UsageError(f"No call {answer.id!r} is pending. The pending ids are: {', '.join(open) or 'none'}.")
    broken = (state.turn and state.turn.running) or not (state.open or state.answered)
    return [Resumed(), *answers] if broken else [*answers]


def changes(state: State, tools: Mapping[str, int], answers: Sequence[Decided]) -> str:
    """How `tools` differ from those that the run had. It raises if a call that may yet run is concerned."""
    before = state.tools
    if before is None or before == tools or state.answered:
        return ""
    words = {
        name: "is gone" if name not in tools else "has changed" for name in before if before[name] != tools.get(name)
    }
    told = ", ".join(
        [*(f"{name} {how}" for name, how in words.items()), *(f"{n} is new" for n in tools if n not in before)]
    )
    if turn := state.turn:
        closed = {each.id for each in [*answers, *turn.verdicts.values()] if each.verdict != "approve"}
        for call in turn.calls:
            ids = {call.id, f"{call.id}:{len(turn.starts.get(call.id, ()))}"}
            if call.name in words and call.id not in turn.results and not ids & closed:
                raise UsageError(
                    f"The tools are not those that this run had: {told}. It has an open call to {call.name}. Bring "
                    "that tool back, deny the call if it is pending, or send a new message to leave the run."
                )
    return told


def abandonment(state: State) -> list[Entry]:
    """The entries that close an open run truthfully, before a new message."""
    turn, reason = state.turn, "the user sent a new message first."
    results = [unfinished(turn, call, reason) for call in turn.calls if call.id not in turn.results] if turn else []
    return [*results, *left_program(state, reason, results), Ended(answered=False)]


def left_program(state: State, reason: str, also: Sequence[ToolResult] = ()) -> list[ToolResult]:
    """The results that close an open program, and the turn that it is in. Its own last step is closed first."""
    if not (program := state.program):
        return []
    stopped, turn = program.ended(f"The program did not finish: {reason}", "cut_off", also), program.turn
    return [stopped, *(unfinished(turn, call, reason) for call in turn.waiting.values() if call is not program.call)]


def not_run(turn: Turn, call: Call, why: str, status: Status) -> ToolResult:
    """The result of a call that cannot start. If it is an action that had started once, it may have run."""
    if any(start.pace == "action" for start in turn.starts.get(call.id, ())):
        return ToolResult(call.id, call.name, f"{UNKNOWN} It could not be run again. {why}", "cut_off")
    return ToolResult(call.id, call.name, f"Not run. {why}", status)


def unfinished(turn: Turn, call: Call, reason: str) -> ToolResult:
    """The truth about a call that is not running in this process, and now never will."""
    verdict = turn.verdicts.get(call.id)
    if verdict and verdict.verdict == "result":
        return ToolResult(call.id, call.name, verdict.content)
    if call.id not in turn.starts:
        return ToolResult(call.id, call.name, f"Not run: {reason}", "skipped")
    if any(id.startswith(f"{call.id}/") for id in turn.questions.get(call.id, ())):
        why = "The agent was stopped at a call that waited for an answer. What it did before that stands."
        return ToolResult(call.id, call.name, why, "cut_off")
    return ToolResult(call.id, call.name, f"{UNKNOWN} Check before repeating it.", "cut_off")
