"""An MCP tool's result as a Python value."""

from __future__ import annotations

import base64
import json
from typing import Any

import mcp_types as types

from toolhand.errors import ToolhandError
from toolhand.mcp.client.targets import Target
from toolhand.messages import Image, Json, image_type


class ToolError(ToolhandError):
    """A tool on an MCP server reported an error."""


def value_of(result: types.CallToolResult, schema: Json | None, target: Target) -> Any:
    """Structured content if there is any, else text. With images or other bytes, the one part or a list of parts."""
    parts, value = [_part(block) for block in result.content], result.structured_content
    texts = [part for part in parts if isinstance(part, str)]
    if result.is_error:
        raise ToolError(target.hide("\n".join(texts) or str(value or "The server gave no reason.")))
    wrapped = isinstance(value, dict) and value.keys() == {"result"}
    if wrapped and (_wraps(schema) if schema else _says(texts, value)):
        value = value["result"]
    has_value = result.structured_content is not None
    if len(texts) == len(parts):
        return value if has_value else "\n".join(texts) if texts else None
    if has_value and not texts and not any(_encoded(block)[:200] in str(value) for block in result.content):
        parts.insert(0, value)  # it says more than the bytes do
    return parts[0] if len(parts) == 1 else parts


def _wraps(schema: Json) -> bool:
    """The Python SDK calls its wrapper `<function>Output`. A class with one field of that name has its own title."""
    return list(schema.get("properties", ())) == ["result"] and str(schema.get("title", "Output")).endswith("Output")


def _says(texts: list[str], wrapper: Json) -> bool:
    """With no schema, a wrapper shows by its text, which is the JSON of what it holds and not its own."""
    try:
        return len(texts) == 1 and bool(json.loads(texts[0]) == wrapper["result"])
    except (ValueError, RecursionError):
        return False


def _encoded(block: Any) -> str:
    return str(getattr(block, "data", None) or getattr(getattr(block, "resource", None), "blob", ""))


def _part(block: types.ContentBlock) -> str | bytes | Image:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"{block.name}: {block.uri}" + (f" ({block.description})" if block.description else "")
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    try:
        data = base64.b64decode(_encoded(block))
    except ValueError:
        return f"[{block.type} content that is not valid base64]"
    return Image(data) if image_type(data) else data  # vendors refuse other kinds, whatever they are called
