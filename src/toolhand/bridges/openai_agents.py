"""The OpenAI Agents SDK's function tools, both ways."""

from __future__ import annotations

import asyncio
import base64
import copy
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import msgspec
from agents import FunctionTool, ToolGuardrailFunctionOutput, ToolInputGuardrail, ToolOutputImage, ToolOutputText
from agents.function_schema import function_schema
from agents.tool import (
    default_tool_error_function,
    resolve_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from toolhand.bridges.incoming import ToolFailed, adopted, needs_its_framework
from toolhand.bridges.outgoing import CallFailed, Export
from toolhand.bridges.turns import UNFINISHED, Place, Turn, alone
from toolhand.errors import UsageError
from toolhand.messages import Image, data_url
from toolhand.tools.function import Function
from toolhand.tools.job import current_call
from toolhand.tools.results import render

_IN_ORDER = "toolhand_call_order"
_PLACE: ContextVar[tuple[object, Place | None]] = ContextVar("toolhand_place", default=(None, None))
_open: dict[int, Turn] = {}  # by the id of a run's `usage`, the one object that all of its contexts share


def adopt(tool: Any) -> Function:
    if not tool.is_enabled:
        raise UsageError(f"The tool {tool.name!r} has is_enabled=False. Leave it out, or enable it.")
    schema, takes_context = tool.params_json_schema, False
    if source := getattr(tool, "__wrapped__", None):
        source = source if inspect.isroutine(source) else source.__call__
        loose = function_schema(source, name_override=tool.name, use_docstring_info=False, strict_json_schema=False)
        # A strict schema requires even what has a default.
        schema, takes_context = schema | {"required": loose.params_json_schema.get("required", [])}, loose.takes_context
    guardrails = [each for each in tool.tool_input_guardrails or () if each.name != _IN_ORDER]
    for part, used in (
        ("function", takes_context),
        ("is_enabled", callable(tool.is_enabled)),
        ("guardrails", guardrails or tool.tool_output_guardrails),
        ("agent", tool._is_agent_tool),
    ):
        if used:
            raise needs_its_framework(tool.name, "the Agents SDK", f"a run context for its {part}")
    wording = resolve_function_tool_failure_error_function(tool)
    raising = set_function_tool_failure_error_function(copy.copy(tool), None)  # or a failure would pass for a result

    async def run(**arguments: Any) -> Any:
        text = msgspec.json.encode(arguments).decode()
        context = ToolContext(context=None, tool_name=tool.name, tool_call_id=current_call().key, tool_arguments=text)
        try:
            return _read(await raising.on_invoke_tool(context, text))
        except Exception as error:
            if wording is None or wording is default_tool_error_function:
                raise
            words = wording(context, error)
            raise ToolFailed(await words if inspect.isawaitable(words) else words) from error

    confirm = bool(tool.needs_approval)  # a function that decides would need the context, so every call asks
    return adopted(tool.name, tool.description, schema, run, confirm=confirm, timeout=tool.timeout_seconds)


def _read(result: Any) -> Any:
    if isinstance(result, ToolOutputText):
        return result.text
    if isinstance(result, ToolOutputImage) and (url := result.image_url or "").startswith("data:"):
        media_type, _, data = url.removeprefix("data:").partition(";base64,")
        return Image(base64.b64decode(data), media_type)
    return [_read(part) for part in result] if isinstance(result, list) else result


def export(tool: Export) -> Any:
    def take_place(data: Any) -> Any:
        """A guardrail is the one thing of ours that runs before a user's hooks, which can take any time."""
        place, close = _join(tool, data.context, data.context.tool_call_id)
        if task := asyncio.current_task():
            task.add_done_callback(close)
        _PLACE.set((data.context, place))
        return ToolGuardrailFunctionOutput.allow()

    async def needs_approval(context: Any, _arguments: object, id: str) -> bool:
        _, close = _join(tool, context, id)
        asyncio.get_running_loop().call_soon(close, None)  # by then the reply's later calls have joined
        return True

    async def run(context: Any, arguments: str) -> Any:
        taken_for, place = _PLACE.get()
        _PLACE.set((None, None))  # a call made inside this one has no claim to it
        try:
            async with place if place and taken_for is context else alone(tool):
                text, images = render(await tool.arun(arguments))
        except CallFailed as error:
            return str(error)
        pictures = [ToolOutputImage(image_url=data_url(image)) for image in images]
        return [ToolOutputText(text=text), *pictures] if pictures else text

    return FunctionTool(
        tool.name,
        tool.description,
        tool.parameters,
        run,
        strict_json_schema=False,
        tool_input_guardrails=[ToolInputGuardrail(take_place, _IN_ORDER)],
        needs_approval=needs_approval if tool.confirm else False,
    )


def _join(tool: Export, context: Any, call: str) -> tuple[Place, Callable[[object], None]]:
    """The SDK names no reply, but starts its calls' tasks together and in order. A turn lasts until they have ended."""
    run = id(context.usage)
    turn = _open.setdefault(run, Turn())
    place = turn.join(call, tool)

    def close(_task: object) -> None:
        place.end(UNFINISHED)
        if _open.get(run) is turn and all(each.ended for each in turn.places()):
            del _open[run]

    return place, close
