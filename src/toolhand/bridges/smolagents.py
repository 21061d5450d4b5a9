"""smolagents' tools, both ways."""

from __future__ import annotations

import gc
import inspect
import io
import keyword
import traceback
from typing import Any

import msgspec
import PIL.Image
from smolagents import Tool  # type: ignore[import-untyped, unused-ignore]

from toolhand.bridges.incoming import adopted
from toolhand.bridges.outgoing import Export
from toolhand.bridges.turns import Place, alone, turn_of
from toolhand.errors import UsageError
from toolhand.messages import Image, Json
from toolhand.tools.function import Function
from toolhand.tools.ready import subschemas
from toolhand.tools.scalars import copy_json

_ALL_CALLS = "ToolCallingAgent.process_tool_calls"
_ONE_CALL = f"{_ALL_CALLS}.<locals>.process_single_tool_call"


def adopt(tool: Any) -> Function:
    properties: Json = copy_json(tool.inputs)
    required = [name for name, schema in properties.items() if not schema.get("nullable")]
    pending = list(properties.values())
    for schema in pending:
        pending += subschemas(schema)
        nullable, kind = schema.pop("nullable", False), schema.pop("type", "any")
        kinds = [kind] if isinstance(kind, str) else kind
        if "image" in kinds or "audio" in kinds:
            raise UsageError(
                f"The tool {tool.name!r} takes an image or audio object, which only smolagents' own state can hold. "
                "Wrap it in a function that takes a path."
            )
        if "any" not in kinds:
            schema["type"] = [*kinds, "null"] if nullable and "null" not in kinds else kind

    def run(**arguments: Any) -> Any:
        result = tool(**arguments)
        if not isinstance(result, PIL.Image.Image):
            return result
        result.save(file := io.BytesIO(), format="PNG")
        return Image(file.getvalue())

    return adopted(tool.name, tool.description, {"type": "object", "properties": properties, "required": required}, run)


class _Tool(Tool):  # type: ignore[misc, unused-ignore]
    """It gives the value and not its text, since a `CodeAgent` computes with it."""

    skip_forward_signature_validation = True
    output_type = "any"

    def __init__(self, tool: Export) -> None:
        super().__init__()
        name, schema = tool.name.replace("-", "_"), tool.parameters
        self.name = f"{name}_" if keyword.iskeyword(name) else name
        self.description, self._tool = tool.description, tool
        self.inputs = {
            key: _input(_inlined(part, schema, ()), key in schema.get("required", ()))
            for key, part in schema.get("properties", {}).items()
        }

    def forward(self, /, *values: Any, **arguments: Any) -> Any:
        with _place(self._tool):
            self._tool.refuse_if_unapproved()
            value = self._tool.run(self._tool.named(values, arguments))
        return PIL.Image.open(io.BytesIO(value.data)) if isinstance(value, Image) else value


def export(tool: Export) -> Any:
    return _Tool(tool)


def _place(tool: Export) -> Place:
    """A `ToolCallingAgent` races a reply's calls on threads, and tells a tool neither its call nor the others.

    So the call is read from the stack, and the others from the dict that holds it: one pass of the collector's.
    """
    frames = [frame for frame, _ in traceback.walk_stack(inspect.currentframe())]
    names = [frame.f_code.co_qualname for frame in frames]
    if _ONE_CALL not in names or _ALL_CALLS in names[names.index(_ONE_CALL) :][:2]:
        return alone(tool)  # a lone call runs on the agent's own thread
    depth = names.index(_ONE_CALL)
    agent, call = (frames[depth].f_locals[name] for name in ("self", "tool_call"))
    ours = {name: each._tool for name, each in agent.tools.items() if isinstance(each, _Tool)}
    if ours.get(call.name) is not tool or names[:depth].count("_Tool.forward") > 1:
        return alone(tool)  # another tool is using this one
    id = call.id
    for holder in gc.get_referrers(call):
        if isinstance(holder, dict) and holder.get(id) is call:
            calls = list(holder.values())
            return turn_of(calls[0], [(c.id, ours[c.name]) for c in calls if c.name in ours]).join(id, tool)
    return alone(tool)


def _inlined(part: Any, root: Json, within: tuple[str, ...]) -> Json:
    """A copy without references, as smolagents has no place for `$defs`. Recursion stops at a bare type."""
    schema: Json = copy_json(part) if isinstance(part, dict) else {}
    pending = [schema]
    for each in pending:
        pending += subschemas(each)
        if pointer := each.pop("$ref", None):
            target = root
            for step in pointer.split("/")[1:]:
                target = target.get(step, {})
            bare = {"type": target.get("type", "object")}
            each.update((bare if pointer in within else _inlined(target, root, (*within, pointer))) | each)
    return schema


def _input(schema: Json, required: bool) -> Json:
    """smolagents wants a description and a type at the top, and reads `nullable` as optional."""
    branches = schema.pop("anyOf", None) or schema.pop("oneOf", None) or [schema]
    kinds = [kind for branch in branches for kind in _kinds(branch)]
    description = schema.get("description", "")
    if len(others := [branch for branch in branches if branch.get("type") != "null"]) == 1:
        schema = others[0] | schema
    else:
        description = f"{description} One of: {msgspec.json.encode(branches).decode()}".strip()
    real = list(dict.fromkeys(kind for kind in kinds if kind != "null"))
    if len(real) > 1 and "number" in real and "integer" not in real:
        real.append("integer")  # in a list of types, it takes no whole number for a number
    kind = "any" if "any" in real or not real else real if len(real) > 1 else real[0]
    nullable = {"nullable": True} if "null" in kinds or not required else {}
    return schema | {"type": kind, "description": description} | nullable


def _kinds(schema: Json) -> list[str]:
    kind = schema.get("type", "any")
    return [kind] if isinstance(kind, str) else kind
