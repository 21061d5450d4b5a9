"""Leaves out tools' images that a server refuses. They stay in the history, so it would refuse every later request."""

from __future__ import annotations

import re

from msgspec.structs import replace

from toolhand.errors import ModelError
from toolhand.messages import Message, ToolResult
from toolhand.models.request import Request

_NOTE = "[Images left out: the server refused one in this conversation.]"
_SIGNS = r"image|multi-?modal|\bvision\b|inline_?data|content\W* must be a string"


def without_images(error: ModelError, request: Request) -> bool:
    """Leave out those so far, if that may cure `error`. Later ones are tried."""
    if error.kind not in ("request", "server") or not re.search(_SIGNS, str(error), re.IGNORECASE):
        return False
    count = request.memo.get(_NOTE, (0,))[0]
    if not any(isinstance(message, ToolResult) and message.images for message in request.messages[count:]):
        return False
    request.memo[_NOTE] = len(request.messages), [], {}
    return True


def as_shown(request: Request) -> Request:
    if _NOTE not in request.memo:
        return request
    count, shown, memo = request.memo[_NOTE]
    for message in request.messages[len(shown) :]:
        shown.append(_blind(message) if len(shown) < count else message)
    return replace(request, messages=shown, memo=memo)


def _blind(message: Message) -> Message:
    if isinstance(message, ToolResult) and message.images:
        return replace(message, content=f"{message.content}\n{_NOTE}", images=())
    return message
