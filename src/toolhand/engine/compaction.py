"""How a view is made smaller: what is set aside, where it is cut, and what stands in its place."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

import msgspec
from msgspec.structs import replace

from toolhand.messages import Assistant, Call, Message, ToolResult, User

BYTES_PER_TOKEN = 3.3  # less than prose takes, since JSON and code take more tokens
ALL_ACTIONS = "handle://0"
REQUEST_FOR_NOTES = User("Give me your notes on our conversation so far.")
_STUB = 160  # bytes of a shelved result that stay in view
_LONGEST_VALUE = 200


def handle(number: int) -> str:
    return f"handle://{number}"


def tokens(message: Message) -> int:
    """A generous guess, made with no tokeniser."""
    size = len(message.content.encode(errors="replace")) + 60
    if isinstance(message, Assistant):
        size += sum(len(call.name) + len(repr(call.arguments)) + 90 for call in message.calls)
        if message.native and message.native.payload:  # it repeats what has been counted, beside the reasoning
            size = max(size, len(repr(message.native.payload)))
    images = getattr(message, "images", ())  # a server may refuse one for its bytes alone
    return int(size / BYTES_PER_TOKEN) + sum(max(1500, len(image.data) // 1000) for image in images)


def worth_shelving(message: Message) -> bool:
    if not isinstance(message, ToolResult):
        return False
    return bool(message.images) or len(clipped(message.content, 2 * _STUB)) < len(message.content)


def shelved(result: ToolResult, number: int) -> ToolResult:
    rest = f"[Set aside to save room. The whole result is {handle(number)}]"
    return replace(result, content=f"{clipped(result.content, _STUB)}… {rest}", images=())


def place_to_cut(view: Sequence[Message], start: int, room: int) -> int:
    """The earliest place after which at most `room` tokens are left. No call is parted from its result."""
    cut, size = len(view), 0
    for index in reversed(range(len(view))):
        size += 0 if index == start else tokens(view[index])
        if size > room:
            break
        message = view[index]
        if isinstance(message, Assistant) if index > start else isinstance(message, User) and not message.correction:
            cut = index
    return start if cut == start + 1 else cut


def transcript(messages: Sequence[Message]) -> list[str]:
    lines = []
    for message in messages:
        if isinstance(message, ToolResult):
            lines.append(f"Result of {message.name}: {message.content}")
        elif message.content:
            lines.append(f"{message.role.title()}: {message.content}")
        lines += [f"Call: {call.name}({spelt(call)})" for call in getattr(message, "calls", ())]
    return lines


def within(lines: Sequence[str], room: int) -> str:
    """About `room` bytes. The longest lines are shortened first, and only then is the middle left out."""
    encoded = [line.encode(errors="replace") for line in lines]
    most, left = room, room
    for count, length in enumerate(sorted(map(len, encoded))):
        if length + 1 > (share := left // (len(lines) - count)):
            most = max(share - 4, 80)
            break
        left -= length + 1
    text = b"\n".join(line if len(line) <= most else line[:most] + "…".encode() for line in encoded)
    if len(text) > room:
        text = text[: room // 2] + "\n…\n".encode() + text[len(text) - room // 2 :]
    return text.decode(errors="ignore")


def clipped(text: str, room: int) -> str:
    """Its start, in at most `room` bytes. Tokens follow bytes, and many scripts take three to a character."""
    return text[: len(text[:room].encode(errors="replace")[:room].decode(errors="ignore"))]


def actions_done(actions: Sequence[tuple[Call, ToolResult]], room: int | None = None) -> str:
    """The actions in order, a tool's name once for each stretch. The latest stay if `room` bytes are too few."""
    told: list[tuple[str, str]] = []
    size = 0
    for call, result in reversed(actions):
        words = spelt(call, whole=room is None) or "()"
        words += {"ok": "", "failed": " (failed)"}.get(result.status, " (outcome unknown)")
        size += (
            len(words.encode(errors="replace")) + 2 + (0 if told and told[-1][0] == call.name else len(call.name) + 3)
        )
        if room is not None and size > room:
            break
        told.append((call.name, words))
    lines = [f"{name}: {'; '.join(words for _, words in run)}" for name, run in groupby(told[::-1], lambda it: it[0])]
    if len(told) < len(actions):
        lines.insert(0, f"({len(actions) - len(told):,} earlier ones are listed in {ALL_ACTIONS})")
    return "\n".join(lines)


def spelt(call: Call, *, whole: bool = False) -> str:
    values = {key: msgspec.json.encode(value).decode() for key, value in call.arguments.items()}
    return ", ".join(
        f"{key}={text}" if whole or len(text) <= _LONGEST_VALUE else f"{key}={text[:_LONGEST_VALUE]}…"
        for key, text in values.items()
    )
