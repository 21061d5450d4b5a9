"""pydantic-ai's tools, both ways."""

from __future__ import annotations

from typing import Any

import msgspec
from pydantic_ai import BinaryContent, ModelResponse, Tool, ToolReturn
from pydantic_ai._run_context import get_current_run_context
from pydantic_ai.exceptions import ToolFailed

from toolhand.bridges.incoming import adopted, needs_its_framework
from toolhand.bridges.outgoing import CallFailed, Export
from toolhand.bridges.turns import UNFINISHED, Place, alone, skipped, turn_of
from toolhand.messages import Image
from toolhand.tools.function import Function
from toolhand.tools.results import render


def adopt(tool: Any) -> Function:
    for part, used in ("function", tool.takes_ctx), ("prepare", tool.prepare), ("args_validator", tool.args_validator):
        if used:
            raise needs_its_framework(tool.name, "pydantic-ai", f"a RunContext for its {part}")
    schema = tool.function_schema

    def start(arguments: Any) -> Any:
        # As JSON, since a strict field takes a date's text only from there.
        positional, keywords = schema._call_args(schema.validator.validate_json(msgspec.json.encode(arguments)), None)
        return schema.function(*positional, **keywords)

    def run(**arguments: Any) -> Any:
        return _read(start(arguments))

    async def arun(**arguments: Any) -> Any:
        return _read(await start(arguments))

    body = arun if schema.is_async else run
    return adopted(
        tool.name, tool.description, schema.json_schema, body, confirm=tool.requires_approval, timeout=tool.timeout
    )


def _read(result: Any) -> Any:
    if isinstance(result, ToolReturn):  # its metadata is not for the model
        return _read([result.return_value, result.content] if result.content else result.return_value)
    if isinstance(result, BinaryContent) and result.is_image:
        return Image(result.data, result.media_type)
    return [_read(part) for part in result] if isinstance(result, list) else result


def export(tool: Export) -> Any:
    # Not ModelRetry: by default the second of those ends the run.
    async def run(**arguments: Any) -> Any:
        try:
            async with _place(tool, get_current_run_context()):
                text, images = render(await tool.arun(arguments))
        except CallFailed as error:
            raise ToolFailed(str(error)) from error
        return [text, *(BinaryContent(i.data, media_type=i.media_type) for i in images)] if images else text

    async def check(context: Any, /, **arguments: Any) -> None:
        """Nobody is asked to approve a call that cannot run."""
        try:
            async with _place(tool, context):
                tool.check(arguments)
        except CallFailed as error:
            raise ToolFailed(str(error)) from error

    return Tool.from_schema(
        run,
        name=tool.name,
        description=tool.description,
        json_schema=tool.parameters,
        sequential=tool.function.pace != "overlap",
        requires_approval=tool.confirm,
        args_validator=check if tool.confirm else None,
    )


def _place(tool: Export, context: Any) -> Place:
    """`sequential` orders a reply's calls, but for those that need approval, which are put off until last."""
    messages = context.messages if context and context.tool_name == tool.name else ()
    reply = next((message for message in reversed(messages) if isinstance(message, ModelResponse)), None)
    ids = [call.tool_call_id for call in reply.tool_calls] if reply else []
    if not reply or context.tool_call_id not in ids:
        return alone(tool)
    for call in () if tool.confirm else reply.tool_calls[: ids.index(context.tool_call_id)]:
        if (earlier := context.tools.get(call.tool_name)) and earlier.kind == "unapproved":
            raise skipped(call.tool_name, UNFINISHED)
    return turn_of(reply).join(context.tool_call_id, tool)
