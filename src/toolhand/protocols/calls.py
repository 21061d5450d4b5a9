"""From the calls that a model wrote to calls that the engine can schedule, or refuse with a reason."""

from __future__ import annotations

from collections.abc import Set

from msgspec.structs import replace

from toolhand.errors import ArgumentError
from toolhand.messages import Assistant, Call, Json
from toolhand.tools.arguments import read_arguments
from toolhand.tools.toolset import Toolset, safe_name

UNFINISHED = {
    "length": "Your reply hit the token limit and was cut off, so none of its calls ran. Send fewer or shorter calls.",
    "refusal": "The vendor's filter stopped your reply, so none of its calls ran.",
    "invalid": "The server found your reply's calls malformed, so none of them ran.",
}


def read_calls(id: str, name: str, arguments: object, native: Json | None = None) -> list[Call]:
    """The calls in one written call, whose `arguments` are text or already decoded."""
    try:
        return [Call(id, name, read_arguments(arguments), None, native)]
    except ArgumentError as error:
        return [Call(id, name, {}, str(error), native)]


def admit(reply: Assistant, tools: Toolset, used_ids: Set[str]) -> Assistant:
    """Give each call a tool's exact name and an id that is new to the conversation, or a problem."""
    if not reply.calls:
        return reply
    calls: dict[str, Call] = {}
    serial = len(used_ids)
    for call in reply.calls:
        id = call.id
        while not id or id in used_ids or id in calls:
            serial += 1
            id = f"call{serial:05}"  # nine letters and digits, which every vendor accepts
        name = tools.resolve(call.name)
        problem = UNFINISHED.get(reply.finish) or (call.problem if name else tools.unknown(call.name))
        calls[id] = Call(id, name or safe_name(call.name), call.arguments, problem, call.native, name is not None)
    return replace(reply, calls=tuple(calls.values()))
