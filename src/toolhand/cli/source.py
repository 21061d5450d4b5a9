"""Turn a command's SOURCE into tools."""

from __future__ import annotations

import difflib
import inspect
import os
import symtable
from types import ModuleType
from typing import Any

from toolhand.cli.importing import import_file, import_module
from toolhand.errors import UsageError
from toolhand.tools.function import Function
from toolhand.tools.marks import mark_of


def load_tools(source: str) -> list[Function]:
    """The tools of `file.py`, `file.py:name`, `module` or `module:name`."""
    if not source.strip():
        raise UsageError("SOURCE is empty. Give the path of a Python file, such as tools.py.")
    target, name = _split(os.path.expanduser(source))
    is_module = _is_dotted_name(target) and not target.lower().endswith(".py") and not os.path.isfile(target)
    module = import_module(target) if is_module else import_file(target)
    tools = _named(module, target, name) if name else _offered(module, target)
    if not tools:
        raise UsageError(
            f"{source} offers no tools. Define a function whose name does not start with an underscore, "
            f"or name an imported one as {target}:NAME."
        )
    return tools


def _split(source: str) -> tuple[str, str]:
    """A colon may also belong to the path, as a Windows drive's does."""
    target, _, name = source.rpartition(":")
    if target and _is_dotted_name(name) and not name.endswith(".py") and not os.path.isfile(source):
        return target, name
    return source, ""


def _is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


def _named(module: ModuleType, target: str, name: str) -> list[Function]:
    value: Any = module
    for part in name.split("."):
        if not hasattr(value, part):
            public = [each for each in dir(value) if not each.startswith("_")]
            close = difflib.get_close_matches(part, public, n=1)
            way_out = f"Did you mean {close[0]}?" if close else f"`toolhand schema {target}` lists its tools."
            raise UsageError(f"{target} has nothing named {name}. {way_out}")
        value = getattr(value, part)
    if isinstance(value, list | tuple):
        return [each if isinstance(each, Function) else Function(each) for each in value]
    if not isinstance(value, Function) and not callable(value):
        raise UsageError(f"{target}:{name} is of type {type(value).__name__}. Name a function, or a list of them.")
    return [_tool(part, value)]


def _offered(module: ModuleType, target: str) -> list[Function]:
    own, defined = _own_names(module)
    values = {name: value for name, value in vars(module).items() if name in own}
    chosen = {name: value for name, value in values.items() if isinstance(value, Function) or _is_marked(value)} or {
        name: value
        for name, value in values.items()
        if not name.startswith("_") and _is_function(value, module, by_def=name in defined)
    }
    tools: dict[int, Function] = {}
    for name, value in chosen.items():
        try:
            if id(value) not in tools:  # an alias is the same tool
                tools[id(value)] = _tool(name, value)
        except UsageError as error:
            error.add_note(f"To leave {name} out, mark only the functions that you want, or name one as {target}:NAME.")
            raise
    return list(tools.values())


def _own_names(module: ModuleType) -> tuple[set[str], set[str]]:
    """The names that a module binds other than by import, and those bound by `def`, whatever decorates it.

    What it lists in `__all__` is its own too: a package gathers its functions so.
    """
    exported = set(getattr(module, "__all__", ()))
    get_source = getattr(module.__loader__, "get_source", None)
    code = get_source(module.__name__) if get_source else None
    if code is None:  # compiled
        return set(vars(module)), exported
    symbols = symtable.symtable(code, module.__name__, "exec").get_symbols()
    own = {symbol.get_name() for symbol in symbols if symbol.is_assigned()}
    return own | exported, {symbol.get_name() for symbol in symbols if symbol.is_namespace()} | exported


def _is_marked(value: object) -> bool:
    return callable(value) and mark_of(value) is not None


def _is_function(value: object, module: ModuleType, *, by_def: bool) -> bool:
    if by_def:
        return callable(value) and not inspect.isclass(value)
    return inspect.isroutine(value) and getattr(value, "__module__", None) == module.__name__


def _tool(name: str, value: Any) -> Function:
    """A tool goes by the name that the user bound it to, which a lambda or a wrapper does not know."""
    if isinstance(value, Function):
        return value
    return Function(value, name=None if getattr(value, "__name__", None) == name else name)
