"""Parameters of classes that have no JSON form. A model fills one with a handle, and the tool gets the real object."""

from __future__ import annotations

import sys
from typing import Any

from toolhand.messages import Json
from toolhand.tools.definitions import Definitions
from toolhand.tools.faults import mismatch
from toolhand.tools.scalars import JSON_SCALARS, Rule

_DATA = ("pandas", "polars", "numpy", "pyarrow", "PIL", "torch", "xarray", "scipy", "networkx")


class Opaque(Rule):
    def __init__(self, cls: type) -> None:
        self.exact = self._cls = cls

    def expected(self) -> str:
        return f"the handle of a {self._cls.__name__} that a tool returned"

    def schema(self, definitions: Definitions) -> Json:
        return {"type": "string", "description": f"A {self._cls.__name__}, as the handle://N that a tool returned"}

    def convert(self, value: Any, repair: bool) -> Any:
        if getattr(self._cls, "_is_protocol", False):  # isinstance refuses most protocols
            if type(value) not in JSON_SCALARS:
                return value
        elif isinstance(value, self._cls):
            return value
        elif type(value) is list and (self._cls.__module__, self._cls.__name__) == ("numpy", "ndarray"):
            try:
                return sys.modules["numpy"].asarray(value)  # a small array was shown as JSON
            except ValueError:
                pass
        raise mismatch(self.expected(), value)


def opaque_rule(cls: type, *, needed: bool) -> Rule | None:
    """Data is always offered. Another class is only if the call needs it, and the standard library's never.

    Those are connections, files, locks and callbacks, which the program should bind.
    """
    package = cls.__module__.partition(".")[0]
    return Opaque(cls) if package in _DATA or (needed and package not in sys.stdlib_module_names) else None


def restored(converted: Any, given: Any, held: set[int]) -> Any:
    """Checking makes copies of lists and dicts. Where one came by handle and was not changed, put the real one back."""
    if type(converted) is not type(given) or type(given) not in (list, dict):
        return converted
    if id(given) in held:
        try:
            return given if converted == given else converted
        except Exception:  # what it holds may fail at `==`
            return converted
    if type(given) is dict:
        return {key: restored(item, given.get(key), held) for key, item in converted.items()}
    return [restored(*pair, held) for pair in zip(converted, given, strict=True)]
