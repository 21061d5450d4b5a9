"""Ready tools. Each is imported on first use."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolhand.toolbox.arithmetic import calculator
    from toolhand.toolbox.browser import Browser
    from toolhand.toolbox.files import Files
    from toolhand.toolbox.search import WebSearch
    from toolhand.toolbox.wikipedia import Wikipedia

__all__ = ["Browser", "Files", "WebSearch", "Wikipedia", "calculator"]
_MODULES = {
    "Browser": "browser",
    "Files": "files",
    "WebSearch": "search",
    "Wikipedia": "wikipedia",
    "calculator": "arithmetic",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"The toolbox has no {name!r}. It has {', '.join(__all__)}.")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
