"""Where the model's view differs from the journal."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from toolhand.engine.journal import Pace
from toolhand.messages import Assistant, Message, ToolResult, User


def spoken(reply: Assistant) -> list[Message]:
    """A reply with no calls, as the model will see it. Vendors refuse an empty message, so that is left out."""
    if not reply.content.strip() or reply.finish == "refusal":
        return []
    if reply.finish in ("stop", "invalid"):
        return [reply]
    return [Assistant(f"{reply.content}\n[This reply was cut off here.]", finish=reply.finish, usage=reply.usage)]


def healed(run: list[Message], ran: Mapping[str, Pace], answered: bool) -> list[Message] | None:
    """A finished run's messages without the tries that a later one made good, or None if there are none.

    This waits for the run's end because an edit costs the prompt cache and voids signed reasoning after it.
    An action that ran and failed always stays: it may have changed something.
    """
    kept: list[Message] = []
    made_good: set[str] = set()  # tools that succeeded in a later turn
    succeeded: set[str] = set()  # ... in the turn being read
    dropped: set[str] = set()
    untouched = None  # how many messages at the start are as they were
    corrected = False
    to_no_tool = {call.id for m in run if isinstance(m, Assistant) for call in m.calls if not call.known}
    for index in reversed(range(len(run))):
        message: Message | None = run[index]
        if isinstance(message, ToolResult):
            if message.status == "ok":
                succeeded.add(message.name)
            elif _forgettable(message, ran, made_good) or (message.call_id in to_no_tool and made_good):
                dropped.add(message.call_id)
                message = None
        elif isinstance(message, Assistant) and message.calls:
            made_good |= succeeded
            if len(calls := tuple(c for c in message.calls if c.id not in dropped)) < len(message.calls):
                message = replace(message, calls=calls) if calls else None
        elif answered and (corrected if isinstance(message, Assistant) else _is_correction(message)):
            message = None
        corrected = _is_correction(run[index])
        if message is not run[index]:
            untouched = index
        if message is not None:
            kept.append(message)
    if untouched is None:
        return None
    kept.reverse()
    return kept[:untouched] + [unbound(message) for message in kept[untouched:]]


def _is_correction(message: Message | None) -> bool:
    return isinstance(message, User) and message.correction


def _forgettable(result: ToolResult, ran: Mapping[str, Pace], made_good: set[str]) -> bool:
    return result.name in made_good and result.status != "denied" and ran.get(result.call_id) != "action"


def late_notice(result: ToolResult) -> User:
    """How a late result is told within a run, where the view may only grow."""
    words = (
        f"[The call to {result.name} that was cut off ({result.call_id}) finished late. Its result: {result.content}]"
    )
    return User(words, result.images)


def with_late_result(messages: list[Message], result: ToolResult) -> list[Message]:
    """The messages with a late result in place of the word that its call was cut off."""
    for index in reversed(range(len(messages))):
        if isinstance(message := messages[index], ToolResult) and message.call_id == result.call_id:
            true = replace(result, content=f"The call was cut off, but finished late. Its result: {result.content}")
            return [*messages[:index], true, *map(unbound, messages[index + 1 :])]
    return [*messages, late_notice(result)]  # its call has been summarised away


def unbound(message: Message) -> Message:
    """The message as it must be sent once the history before it has changed: its signed reasoning is void."""
    if isinstance(message, Assistant) and message.native and message.native.binding is not None:
        return replace(message, native=replace(message.native, binding=None))
    return message
