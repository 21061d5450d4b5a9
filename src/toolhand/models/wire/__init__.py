"""One codec for each wire format. A codec turns values into bytes and back, and does no I/O."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from toolhand.errors import UsageError

if TYPE_CHECKING:
    from toolhand.models.wire.codec import Codec

_MODULES = {"openai-chat": "chat", "openai-responses": "responses", "anthropic": "anthropic", "gemini": "gemini"}


def codec_for(format: str) -> type[Codec]:
    if format not in _MODULES:
        raise UsageError(f"format is one of {', '.join(_MODULES)}, not {format!r}.")
    codec: type[Codec] = import_module(f"{__name__}.{_MODULES[format]}").CODEC
    return codec
