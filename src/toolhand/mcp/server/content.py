"""What a served tool returns, as the protocol's result. It is whole: the client decides what its model sees."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

from mcp import types

from toolhand.messages import Image, Json, base64_of
from toolhand.tools.results import Walk, as_text, describe, encodable

MAX_DRAINED = 1_000_000  # items of an iterator, which may be endless
_BLOCKS = (types.TextContent, types.ImageContent, types.AudioContent, types.EmbeddedResource, types.ResourceLink)


def text_block(text: str) -> Json:
    return {"type": "text", "text": encodable(text)}


def failure(text: str) -> Json:
    return {"content": [text_block(text)], "isError": True}


def success(value: object) -> Json:
    """Never raises: the tool has run, and the client must hear so."""
    if type(value) is str:
        return {"content": [text_block(value)], "isError": False}
    try:
        return _success(value)
    except Exception as error:
        return success(f"The tool ran, but its {type(value).__name__} cannot be sent: {describe(error)}")


def _success(value: object) -> Json:
    if isinstance(value, types.CallToolResult | types.InputRequiredResult):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    walk = _Whole()
    plain = walk.visit(value, 0)
    result: Json = {"content": walk.blocks, "isError": False}
    parts = value if isinstance(value, list | tuple) and value else [value]
    if not all(isinstance(part, (Image, *_BLOCKS)) for part in parts):
        walk.blocks.insert(0, text_block(as_text(plain)))
        if not isinstance(plain, str):  # the older revision takes only an object
            result["structuredContent"] = plain if isinstance(plain, dict) else {"result": plain}
    return result


class _Whole(Walk):
    """Sets images and the SDK's content blocks aside, and leaves their numbers in their places."""

    def __init__(self) -> None:
        super().__init__(budget=math.inf)
        self.blocks: list[Json] = []

    def visit(self, value: Any, depth: int) -> Any:
        if isinstance(value, Image):
            self.blocks.append({"type": "image", "data": base64_of(value), "mimeType": value.media_type})
        elif type(value) in _BLOCKS:
            self.blocks.append(value.model_dump(mode="json", by_alias=True, exclude_none=True))
        else:
            return super().visit(value, depth)
        return f"[{self.blocks[-1]['type']} {len(self.blocks)}]"

    def _container(self, value: Any, depth: int) -> Any:
        if isinstance(value, Iterator) and not hasattr(value, "read"):
            value = list(islice(value, MAX_DRAINED + 1))
            if len(value) > MAX_DRAINED:
                raise ValueError(f"it has more than {MAX_DRAINED:,} items")
        return super()._container(value, depth)
