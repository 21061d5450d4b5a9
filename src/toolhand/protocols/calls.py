"""From the calls that a model wrote to calls that the engine can schedule, or refuse with a reason."""

from __future__ import annotations

from collections.abc import Collection

from msgspec.structs import replace

from toolhand.errors import ArgumentError, ModelError
from toolhand.messages import Assistant, Call, Json
from toolhand.tools.arguments import read_objects, unwrap
from toolhand.tools.literals import MAX_DEPTH, TooDeep
from toolhand.tools.toolset import Toolset, safe_name

UNFINISHED = {
    "length": "Your reply hit the token limit and was cut off, so none of its calls ran. Send fewer or shorter calls.",
    "refusal": "The vendor's filter stopped your reply, so none of its calls ran.",
    "invalid": "The server found your reply's calls malformed, so none of them ran.",
}
TOO_DEEP = f"The model wrote a call whose arguments are nested more than {MAX_DEPTH} levels deep."


def read_calls(id: str, name: str, arguments: object, native: Json | None = None) -> list[Call]:
    """The calls in one written call, whose `arguments` are text or already decoded.

    The first has the `id` and `native`; `admit` gives ids to the others. Raises `ModelError` past the nesting limit.
    """
    try:
        objects = read_objects(arguments)
        if name == "multi_tool_use.parallel":
            written = [call for each in objects for call in _bundled(each)]
        elif len(objects) == 1:
            return [Call(id, name, objects[0], None, native)]
        else:
            written = [(name, each) for each in objects]
    except ArgumentError as error:
        return [Call(id, name, {}, str(error), native)]
    except TooDeep:
        raise ModelError(TOO_DEEP, kind="too_large") from None
    return [Call(id, *written[0], None, native), *(Call("", *call) for call in written[1:])]


def _bundled(arguments: Json) -> list[tuple[str, Json]]:
    """The calls in the wrapper that OpenAI's models know for parallel calls, and its servers sometimes let through."""
    uses = arguments.get("tool_uses")
    written = []
    for use in uses if isinstance(uses, list) and uses else [None]:
        match use:
            case {"recipient_name": str(name), "parameters": parameters, **others} if not others:
                written += [(name, each) for each in read_objects(parameters)]
            case _:
                raise ArgumentError("Call each tool by its own name.")
    return written


def admit(reply: Assistant, tools: Toolset, used_ids: Collection[str]) -> Assistant:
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
        arguments = unwrap(call.arguments, name, tools.functions[name].parameters) if name else call.arguments
        calls[id] = Call(id, name or safe_name(call.name), arguments, problem, call.native, name is not None)
    return replace(reply, calls=tuple(calls.values()))
