"""LlamaIndex's tools, both ways."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from llama_index.core.base.llms.types import ImageBlock, TextBlock
from llama_index.core.tools import FunctionTool, ToolMetadata, ToolOutput
from llama_index.core.tools.types import AsyncBaseTool
from pydantic import BaseModel
from workflows import Context
from workflows.errors import WorkflowRuntimeError

from toolhand.bridges.incoming import ToolFailed, adopted, needs_its_framework
from toolhand.bridges.outgoing import CallFailed, Export
from toolhand.bridges.turns import alone, turn_of
from toolhand.messages import Image, Json
from toolhand.tools.function import Function
from toolhand.tools.results import render


class Answer(str):
    """The text that LlamaIndex would show a model. `raw_output` is the object behind it, such as a query's response."""

    raw_output: Any = None


def adopt(tool: Any) -> Function:
    metadata = tool.metadata
    name = metadata.name or type(tool).__name__
    if getattr(tool, "requires_context", False):
        raise needs_its_framework(name, "LlamaIndex", "a workflow's Context")

    def checked(arguments: Json) -> Json:
        if metadata.fn_schema:  # LlamaIndex passes plain values on, so its tools expect them
            metadata.fn_schema.model_validate(getattr(tool, "partial_params", {}) | arguments)
        return arguments

    def run(**arguments: Any) -> Any:
        return _read(tool(**checked(arguments)))

    async def arun(**arguments: Any) -> Any:
        return _read(await tool.acall(**checked(arguments)))

    plain, awaited = True, isinstance(tool, AsyncBaseTool)
    if isinstance(tool, FunctionTool):  # it makes up the half that it was not given
        plain = not inspect.iscoroutinefunction(tool.real_fn)
        awaited = tool.async_fn.__module__ != FunctionTool.__module__
    schema = metadata.get_parameters_dict()
    return adopted(name, metadata.description, schema, run if plain else None, arun if awaited else None)


def _read(output: Any) -> Any:
    raw = output.raw_output
    if output.is_error:
        raise ToolFailed(output.content)
    if images := images_of(output.blocks):
        return [output.content, *images]
    if output.content == str(raw) and not type(raw).__module__.startswith("llama_index."):
        return raw
    answer = Answer(output.content)
    answer.raw_output = raw
    return answer


def images_of(blocks: Iterable[Any]) -> tuple[Image, ...]:
    """The pictures among some blocks, but for those that would have to be fetched."""
    held = (block for block in blocks if isinstance(block, ImageBlock) and (block.image or block.path))
    return tuple(Image(block.resolve_image().read(), block.image_mimetype or "") for block in held)


def blocks_of(text: str, images: Iterable[Image]) -> list[Any]:
    return [TextBlock(text=text), *(ImageBlock(image=image.data, image_mimetype=image.media_type) for image in images)]


class _Metadata(ToolMetadata):  # type: ignore[misc, unused-ignore]
    def __init__(self, tool: Export) -> None:
        parameters: Json = {"properties": {}} | tool.parameters
        self._parameters = parameters

        class Arguments(BaseModel, extra="allow"):
            """Some of LlamaIndex reads the schema from a class. The tool itself validates."""

            @classmethod
            def model_json_schema(cls, *_: Any, **__: Any) -> Json:  # type: ignore[override, unused-ignore]
                return copy.deepcopy(parameters)

        super().__init__(description=tool.description, name=tool.name, fn_schema=Arguments)

    def get_parameters_dict(self) -> Json:
        return copy.deepcopy(self._parameters)


class _Tool(AsyncBaseTool):  # type: ignore[misc, unused-ignore]
    """LlamaIndex gives a lone argument by position, and the others by name."""

    def __init__(self, tool: Export) -> None:
        self._tool, self._metadata = tool, _Metadata(tool)

    @property
    def metadata(self) -> Any:
        return self._metadata

    def call(self, /, *values: Any, **arguments: Any) -> Any:
        try:
            self._tool.refuse_if_unapproved()
            arguments = self._tool.named(values, arguments)
            return self._output(arguments, self._tool.run(arguments))
        except CallFailed as error:
            return self._failure(arguments, error)

    async def acall(self, /, *values: Any, **arguments: Any) -> Any:
        reply = await _reply()
        nested = reply is _ANSWERING.get()  # it must not wait for the call that it is made in
        place = alone(self._tool) if reply is None or nested else turn_of(reply).join(object(), self._tool)
        outer = _ANSWERING.set(reply)
        try:
            async with place:
                self._tool.refuse_if_unapproved()
                arguments = self._tool.named(values, arguments)
                return self._output(arguments, await self._tool.arun(arguments))
        except CallFailed as error:
            return self._failure(arguments, error)
        finally:
            _ANSWERING.reset(outer)

    def _output(self, arguments: Json, value: Any) -> Any:
        return ToolOutput(self._tool.name, blocks=blocks_of(*render(value)), raw_input=arguments, raw_output=value)

    def _failure(self, arguments: Json, error: CallFailed) -> Any:
        return ToolOutput(self._tool.name, str(error), raw_input=arguments, is_error=True, exception=error)


_ANSWERING: ContextVar[object] = ContextVar("toolhand_reply", default=None)


async def _reply() -> object:
    """The message whose several calls a `FunctionAgent` is running. It starts them in order, and gives no ids."""
    try:
        store = Context.get_step_context().store
    except WorkflowRuntimeError:
        return None
    messages = await store.get("scratchpad", default=None)
    return messages[-1] if messages and await store.get("num_tool_calls", default=0) > 1 else None


def export(tool: Export) -> Any:
    return _Tool(tool)
