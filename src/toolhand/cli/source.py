"""Turn a command's SOURCE into tools."""

from __future__ import annotations

import difflib
import inspect
import os
import re
import symtable
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from toolhand import toolbox
from toolhand.cli.importing import import_file, import_module, users_code
from toolhand.drivers import sync
from toolhand.errors import UsageError
from toolhand.terminal import visible
from toolhand.tools.function import Function
from toolhand.tools.marks import mark_of
from toolhand.tools.tool import Tool, is_tool_class
from toolhand.tools.toolset import Toolset

Offer = Function | Tool | type[Tool] | list[Function]


def load_tools(source: str) -> AbstractContextManager[Toolset]:
    return offered_tools(find_offers(source))


@contextmanager
def offered_tools(offers: Sequence[Offer]) -> Iterator[Toolset]:
    """With an object made of each `Tool` class, and all closed afterwards."""
    tools = Toolset([_made(offer) if isinstance(offer, type) else offer for offer in offers])
    try:
        yield tools
    finally:
        try:
            with users_code("A tool failed to close."):
                sync.perform(tools.close(None))
        except UsageError as error:  # the command's own outcome matters more
            print(visible(str(error)), file=sys.stderr)


def find_offers(source: str) -> list[Offer]:
    """What a file, a module, a name in either, a toolbox or installed tool's name, or MCP servers stand for."""
    if not source.strip():
        raise UsageError("SOURCE is empty. Give the path of a Python file, such as tools.py.")
    if re.match(r"(?i)https?://", source) or _is_json_file(source):
        from toolhand.mcp.client import connect

        return [connect(source if "://" in source else Path(source))]
    if ready := _from_toolbox(source):
        return [ready]
    target, name = split(_installed(source) or os.path.expanduser(source))
    module = load_module(target)
    offers = _named(module, target, name) if name else _offered(module, target)
    if not offers:
        raise UsageError(
            f"{source} offers no tools. Define a function whose name does not start with an underscore, "
            f"or name an imported one as {target}:NAME."
        )
    return offers


def load_module(target: str) -> ModuleType:
    """The module that a path or a dotted name stands for."""
    is_module = _is_dotted_name(target) and not target.lower().endswith(".py") and not os.path.isfile(target)
    return import_module(target) if is_module else import_file(target)


def _is_json_file(source: str) -> bool:
    """`package.json` is a module if the package is under the current folder and there is no such file."""
    return source.lower().endswith(".json") and (os.path.isfile(source) or not _is_users_own(source))


def _from_toolbox(source: str) -> Offer | None:
    word = source.lower().replace("-", "").replace("_", "")
    name = next((name for name in toolbox.__all__ if name.lower() == word), None)
    if name is None or _is_users_own(source):
        return None
    return toolbox.Files(".") if name == "Files" else _tool(name, getattr(toolbox, name))


def _installed(source: str) -> str | None:
    """The `module` or `module:name` that an installed package offers under this name."""
    if not re.fullmatch(r"[\w.-]+", source) or source.lower().endswith(".py") or _is_users_own(source):
        return None
    from importlib.metadata import entry_points

    from toolhand.hub.names import GROUP, normal

    points = [point for point in entry_points(group=GROUP) if normal(point.name) == normal(source)]
    targets = sorted({f"{point.module}:{point.attr}" if point.attr else point.module for point in points})
    if len(targets) > 1:
        raise UsageError(f"Several installed packages offer {source}. Give one of these: {', '.join(targets)}.")
    return targets[0] if targets else None


def _is_users_own(source: str) -> bool:
    """The user's own file or module comes before a tool of that name."""
    path = source.replace(".", "/")
    return any(map(os.path.isfile, (source, f"{path}.py", f"{path}/__init__.py")))


def _made(kind: type[Tool]) -> Tool:
    try:
        inspect.signature(kind).bind()
    except TypeError as error:
        raise UsageError(
            f"{kind.__name__}() cannot be made: {error}. Make one in the file, as `tool = {kind.__name__}(...)`."
        ) from None
    with users_code(f"{kind.__name__}() failed."):
        return kind()


def split(source: str) -> tuple[str, str]:
    """A colon may also belong to the path, as a Windows drive's does."""
    target, _, name = source.rpartition(":")
    if target and _is_dotted_name(name) and not name.endswith(".py") and not os.path.isfile(source):
        return target, name
    return source, ""


def _is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


def _named(module: ModuleType, target: str, name: str) -> list[Offer]:
    value: Any = module
    for part in name.split("."):
        if not hasattr(value, part):
            public = [each for each in dir(value) if not each.startswith("_")]
            close = difflib.get_close_matches(part, public, n=1)
            way_out = f"Did you mean {close[0]}?" if close else f"`toolhand schema {target}` lists its tools."
            raise UsageError(f"{target} has nothing named {name}. {way_out}")
        value = getattr(value, part)
    if isinstance(value, list | tuple):
        return [_tool(None, each) for each in value]
    if not (isinstance(value, Tool) or callable(value)):
        raise UsageError(f"{target}:{name} is of type {type(value).__name__}. Name a function, a Tool, or a list.")
    return [_tool(part, value)]


def _offered(module: ModuleType, target: str) -> list[Offer]:
    own, defined = _own_names(module)
    values = {name: value for name, value in vars(module).items() if name in own}
    objects = _objects({name: value for name, value in values.items() if not name.startswith("_")}, defined)
    chosen = {name: value for name, value in values.items() if isinstance(value, Function) or _is_marked(value)}
    if not (chosen or objects):
        public = ((name, value) for name, value in values.items() if not name.startswith("_"))
        chosen = {name: value for name, value in public if _is_function(value, module, by_def=name in defined)}
    tools: dict[int, Offer] = {}
    for name, value in chosen.items():
        try:
            if id(value) not in tools:  # an alias is the same tool
                tools[id(value)] = _tool(name, value)
        except UsageError as error:
            error.add_note(f"To leave {name} out, mark only the functions that you want, or name one as {target}:NAME.")
            raise
    return [*tools.values(), *objects]


def _objects(values: dict[str, Any], defined: set[str]) -> list[Offer]:
    """A module's `Tool` objects, and each `Tool` class that has no object or subclass there to stand for it."""
    made = {id(value): (name, value) for name, value in values.items() if isinstance(value, Tool)}
    kinds = [type(value) for _, value in made.values()]
    offers: list[Offer] = [tool.prefixed(name) if kinds.count(type(tool)) > 1 else tool for name, tool in made.values()]
    classes = dict.fromkeys(value for name, value in values.items() if name in defined and is_tool_class(value))
    covered = {*kinds, *(base for kind in [*kinds, *classes] for base in kind.__mro__[1:])}
    return offers + [kind for kind in classes if kind not in covered and not inspect.isabstract(kind)]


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


def _tool(name: str | None, value: Any) -> Offer:
    """A tool goes by the name that the user bound it to, which a lambda or a wrapper does not know."""
    if isinstance(value, Function | Tool | list) or is_tool_class(value):
        offer: Offer = value
        return offer
    return Function(value, name=None if getattr(value, "__name__", None) == name else name)
