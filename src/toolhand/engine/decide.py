"""`decide`: what a run does next. The order of calls, the limits and the end of a run are all settled here."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import takewhile
from typing import Literal

from msgspec import Struct

from toolhand.engine.journal import Pace
from toolhand.engine.state import State
from toolhand.engine.turn import Turn
from toolhand.errors import LimitError, ModelError, ToolhandError
from toolhand.messages import Assistant, Call, Status, ToolResult, User

UNKNOWN = "The call started, but its process died. It may or may not have taken effect."
_AFTER = "Not run, because the earlier call {}. Call it again if it is still needed."


class Rules(Struct, frozen=True):
    """What the program allows. A name that `paces` lacks is treated as an action."""

    paces: Mapping[str, Pace]
    max_calls: int
    max_attempts: int
    guards: Mapping[str, Literal["confirm", "deny"]] = {}
    max_tokens: int | None = None


class Ask(Struct, frozen=True):
    """Ask the model."""


class Start(Struct, frozen=True):
    """Start these calls. With `alone`, nothing else can start or needs watching until they end."""

    calls: list[Call]
    pace: Pace
    alone: bool


class Wait(Struct, frozen=True):
    """Wait until a running call ends."""


class Advance(Struct, frozen=True):
    """Run the open program to its next call, or to its end."""


class Confirm(Struct, frozen=True):
    """Put the first of these calls up for approval. The others will need it too."""

    calls: list[Call]


class Pause(Struct, frozen=True):
    """Nothing can go on until one of this call's questions is answered."""

    call: Call


class Record(Struct, frozen=True):
    """Append this entry, which needs no work."""

    entry: ToolResult | User


class Finish(Struct, frozen=True):
    """This reply is the answer, if it fits the output type."""

    reply: Assistant


class Fail(Struct, frozen=True):
    error: ToolhandError


Step = Ask | Start | Wait | Advance | Confirm | Pause | Record | Finish | Fail


def decide(state: State, rules: Rules) -> Step:
    """Name the next step of the run that is open."""
    if state.reply:
        return _judge(state.reply)
    spent = state.usage.input_tokens + state.usage.output_tokens
    if rules.max_tokens and spent >= rules.max_tokens and not (state.turn and state.turn.starts):
        return Fail(LimitError(f"The run has used {spent:,} tokens, and max_tokens={rules.max_tokens}."))
    if state.turn:
        return _next_calls(state.turn, rules, state.calls_spent)
    if state.program:
        return Advance()
    if state.failures >= rules.max_attempts:
        tries = "1 try" if state.failures == 1 else f"{state.failures} tries in a row"
        last = state.complaint[:1000]
        return Fail(LimitError(f"The model failed {tries} (max_attempts={rules.max_attempts}). The last: {last}"))
    return Ask()


def _next_calls(turn: Turn, rules: Rules, spent: int) -> Step:
    if not turn.waiting:
        return Wait()
    # None of the turn runs, since half of a plan may be worse than none.
    if spent + len(turn.waiting) - len(turn.again) > rules.max_calls:
        wanted = f"{len(turn.waiting)} more after {spent}"
        return Fail(LimitError(f"The run would pass max_calls={rules.max_calls}: the model asked for {wanted}."))
    call = next(iter(turn.waiting.values()))
    pace = rules.paces.get(call.name, "action")
    if turn.running and (pace == "action" or "action" in turn.running.values()):
        return Wait()
    if call.problem:
        return Record(ToolResult(call.id, call.name, f"Not run. {call.problem}", "rejected"))
    if (turn.troubled or turn.denied or turn.questions or rules.guards) and (step := _obstacle(turn, rules, call)):
        return step
    if pace != "action" and turn.last_pace != "serial":  # after a serial call, its neighbours have all been started
        stretch = takewhile(lambda c: rules.paces.get(c.name, "action") != "action", turn.waiting.values())
        if free := [
            c for c in stretch if rules.paces[c.name] == "overlap" and not (c.problem or turn.is_held_up(c.id))
        ]:
            return Start(free, "overlap", alone=len(turn.waiting) == 1 and not turn.running)
    if "serial" in turn.running.values():
        return Wait()
    return Start([call], pace, alone=not turn.running)


def _obstacle(turn: Turn, rules: Rules, call: Call) -> Step | None:
    """What stands between the turn's next call and its start."""

    def close(text: str, status: Status) -> Record:
        return Record(ToolResult(call.id, call.name, text, status))

    verdict, guard = turn.verdicts.get(call.id), rules.guards.get(call.name)
    if verdict and verdict.verdict == "result":
        return close(verdict.content, "ok")
    if (verdict and verdict.verdict == "deny") or (guard == "deny" and not turn.is_held_up(call.id)):
        if call.id in turn.again:
            return close(f"{UNKNOWN} The user chose not to run it again.", "cut_off")
        who = "The user denied this call" if verdict else "This program allows no actions"
        return close(f"Not run. {who}. Do not try it again or by other means; say that it was not done.", "denied")
    for name in turn.troubled:
        if rules.paces.get(name, "action") == "action":
            return close(_AFTER.format(f"to {name} did not succeed"), "skipped")
    if turn.is_held_up(call.id):
        return Wait() if turn.running else Pause(call)
    if verdict or call.id in turn.again:
        return None
    if guard == "confirm":
        guarded = (c for c in turn.waiting.values() if rules.guards.get(c.name) == "confirm" and not c.problem)
        return Confirm([c for c in guarded if c.id not in turn.questions])
    if turn.denied and rules.paces.get(call.name, "action") == "action":  # it may rest on the one that was refused
        return close(_AFTER.format("was denied"), "skipped")
    return None


def _judge(reply: Assistant) -> Step:
    if reply.finish == "length":
        problem = "The answer was cut off by the model's token limit. Raise max_tokens, or ask for less."
        return Fail(ModelError(problem, kind="truncated"))
    if reply.finish == "refusal":
        words = f": {reply.content[:1000]}" if reply.content else "."
        return Fail(ModelError(f"The model or its vendor's filter refused to go on{words}", kind="refusal"))
    if reply.finish == "invalid":
        return Record(User(f"Your reply could not be used. {reply.problem} Try again.", correction=True))
    if not reply.content.strip():
        return Record(User("Your reply was empty. Call a tool, or give your answer.", correction=True))
    return Finish(reply)
