"""LangChain's and LangGraph's tools, both ways."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_core.utils.pydantic import get_fields

from toolhand.bridges.incoming import ToolFailed, adopted, needs_its_framework
from toolhand.bridges.outgoing import CallFailed, Export
from toolhand.bridges.turns import Place, alone, turn_of
from toolhand.messages import Image, Json, base64_of
from toolhand.tools.function import Function
from toolhand.tools.job import current_call
from toolhand.tools.results import render


def adopt(tool: Any) -> Function:
    injected = set(tool._injected_args_keys)
    if not isinstance(tool.args_schema, dict):
        injected |= get_fields(tool.get_input_schema()).keys() - get_fields(tool.tool_call_schema).keys()
    if injected and not isinstance(tool, _Tool):
        raise needs_its_framework(tool.name, "LangChain", f"injected state ({', '.join(sorted(injected))})")

    def request(arguments: Json) -> Json:
        # With an id the result is a message, which alone tells a handled error; without, it keeps its type.
        id = current_call().key if tool.handle_tool_error or tool.handle_validation_error else None
        return {"type": "tool_call", "name": tool.name, "args": arguments, "id": id}

    def run(**arguments: Any) -> Any:
        return _read(tool.invoke(request(arguments)))

    async def arun(**arguments: Any) -> Any:
        return _read(await tool.ainvoke(request(arguments)))

    plain, awaited = getattr(tool, "func", True), getattr(tool, "coroutine", type(tool)._arun is not BaseTool._arun)
    schema = convert_to_openai_tool(tool)["function"]["parameters"]
    return adopted(tool.name, tool.description, schema, run if plain else None, arun if awaited else None)


def _read(result: Any) -> Any:
    if isinstance(result, ToolMessage):
        if result.status == "error":
            raise ToolFailed(result.text)
        result = result.content
    elif isinstance(result, ToolOutputMixin):
        raise ToolFailed(f"It ran, but gave a {type(result).__name__}, which only a LangGraph graph can apply.")
    return [_picture(part) for part in result] if isinstance(result, list) else result


def _picture(part: Any) -> Any:
    if isinstance(part, dict) and part.get("type") == "image" and "base64" in part:
        return Image(base64.b64decode(part["base64"]), part.get("mime_type", ""))
    return part


class _Tool(StructuredTool):  # type: ignore[misc, unused-ignore]
    """Its parent would keep arguments named `config` or `run_manager` for itself."""

    _export: Any = None

    def _run(self, /, **arguments: Any) -> Any:  # type: ignore[override, unused-ignore]
        assert self.func
        return self.func(**arguments)

    async def _arun(self, /, **arguments: Any) -> Any:  # type: ignore[override, unused-ignore]
        assert self.coroutine
        return await self.coroutine(**arguments)


def export(tool: Export) -> Any:
    def run(toolhand_runtime: Any = None, **arguments: Any) -> Any:
        with _as_tool_exception(), _place(tool, toolhand_runtime):
            return _content(tool.run(_approved(tool, arguments, toolhand_runtime)))

    async def arun(toolhand_runtime: Any = None, **arguments: Any) -> Any:
        with _as_tool_exception():
            async with _place(tool, toolhand_runtime):
                return _content(await tool.arun(_approved(tool, arguments, toolhand_runtime)))

    with suppress(ImportError):  # without LangGraph there are no turns, and nobody to ask
        from langgraph.prebuilt import ToolRuntime

        run.__annotations__["toolhand_runtime"] = ToolRuntime  # a ToolNode fills it in by this type
    theirs = _Tool(
        name=tool.name,
        description=tool.description,
        args_schema=tool.parameters,
        func=run,
        coroutine=arun,
        handle_tool_error=True,
    )
    theirs._export = tool
    return theirs


def _place(tool: Export, runtime: Any) -> Place:
    reply, answered = _reply(runtime)
    if reply is None:
        return alone(tool)
    ours = {each.name: each._export for each in runtime.tools if isinstance(each, _Tool)}
    calls = [call for call in reply.tool_calls if call["name"] in ours and call["id"] not in answered]
    if len({call["id"] for call in calls}) < max(len(calls), 2):  # calls that share an id cannot be told apart
        return alone(tool)
    return turn_of(reply, [(call["id"], ours[call["name"]]) for call in calls]).join(runtime.tool_call_id, tool)


def _reply(runtime: Any) -> tuple[Any, set[str]]:
    """The message that made the call, if the graph's state has it, and the ids of the calls answered since."""
    state = getattr(runtime, "state", None)
    fields = state if isinstance(state, dict) else getattr(state, "__dict__", {})
    for messages in (state, *fields.values()):
        answered = set()
        for message in reversed(messages) if isinstance(messages, list) else ():
            if isinstance(message, ToolMessage):
                answered.add(message.tool_call_id)
            elif isinstance(message, AIMessage) and any(c["id"] == runtime.tool_call_id for c in message.tool_calls):
                return message, answered
    return None, set()


@contextmanager
def _as_tool_exception() -> Iterator[None]:
    try:
        yield
    except CallFailed as error:
        raise ToolException(str(error)) from error


def _approved(tool: Export, arguments: Json, runtime: Any) -> Json:
    """Interrupt the graph, in the form that LangChain's own approvals have."""
    if not tool.confirm:
        return arguments
    if not hasattr(runtime, "tool_call_id"):
        tool.refuse_if_unapproved()
    given = tool.check(arguments)
    if not _has_its_own_node(runtime):
        raise CallFailed(f"Not run. {tool.name} needs a person's approval. Call it again alone, with no other call.")
    from langgraph.types import interrupt

    answer = interrupt(
        {
            "action_requests": [{"name": tool.name, "args": given, "description": tool.description}],
            "review_configs": [{"action_name": tool.name, "allowed_decisions": ["approve", "reject"]}],
        }
    )
    match answer:
        case True | {"decisions": [{"type": "approve"}]}:
            return given
        case {"decisions": [{"message": str(why)}]}:
            raise CallFailed(f"Not run. The call was denied: {why}")
    raise CallFailed("Not run. The call was denied.")


def _has_its_own_node(runtime: Any) -> bool:
    """Whether this is its node's only call.

    A node starts again on resume, so it would repeat its other calls, and hand out answers in the order of its threads.
    """
    if "__pregel_push" in runtime.config.get("metadata", {}).get("langgraph_triggers", ()):
        return True  # `create_agent` sends each call to a task of its own
    reply, _ = _reply(runtime)
    return reply is not None and len(reply.tool_calls) == 1


def _content(value: Any) -> Any:
    text, images = render(value)
    blocks = [{"type": "image", "base64": base64_of(i), "mime_type": i.media_type} for i in images]
    return [{"type": "text", "text": text}, *blocks] if blocks else text
