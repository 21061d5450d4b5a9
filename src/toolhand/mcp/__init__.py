"""The Model Context Protocol: `app` serves tools, and `connect` uses another server's."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolhand.mcp.client import connect
    from toolhand.mcp.server.http import app

__all__ = ["app", "connect"]
_MODULES = {"app": "server.http", "connect": "client"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
