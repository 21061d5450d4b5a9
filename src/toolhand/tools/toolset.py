"""An agent's tools, under names that every vendor accepts."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable
from typing import Any

from toolhand.errors import UsageError
from toolhand.tools.function import Function


def safe_name(name: str) -> str:
    """`name` as 64 or fewer letters, digits, `_` and `-`, starting with a letter or `_`."""
    if name.isascii() and name.isidentifier() and len(name) <= 64:
        return name
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    safe = safe if re.match(r"[A-Za-z_]", safe) else f"_{safe}"
    return safe if len(safe) <= 64 and name.isascii() else _numbered(safe, name)


def _numbered(safe: str, name: str) -> str:
    return f"{safe[:55]}_{zlib.crc32(name.encode(errors='replace')):08x}"


def bare_name(name: str) -> str:
    """A name without what chat templates put around it: a namespace, a serial number, tokens, quotes, brackets."""
    namespace = r"(?:(?:functions?|tools?|default_api)(?:\.|/|::?|=))*"
    found = re.fullmatch(
        rf"(?s)[\s\"'`]*(?:to=)?{namespace}(.*?)(?::\d+|\(\))?[\s\"'`]*(?:<\|.*|</?\w+>\s*)?", name[:200]
    )
    return found[1] if found and len(name) <= 200 else name


def _folded(name: str) -> str:
    return re.sub(r"[-_\\]", "", name).lower()


class Toolset:
    """A fixed set of functions. `functions` is keyed by the names that the model sees."""

    def __init__(self, tools: Iterable[Any]) -> None:
        named: dict[str, Function] = {}
        for tool in tools:
            function = tool if isinstance(tool, Function) else Function(tool)
            if function.name in named:
                raise UsageError(f"Two tools are named {function.name!r}. Rename one with Function(tool, name=...).")
            named[function.name] = function
        self.functions: dict[str, Function] = {}
        self._aliases: dict[str, str] = {}
        for name, function in named.items():
            safe = safe_name(name)
            if safe != name and (safe in named or safe in self.functions):
                safe = _numbered(safe, name)
            self.functions[safe] = function
            self._aliases[name] = safe

    def plus(self, tool: Any) -> Toolset:
        return Toolset([*self.functions.values(), tool])

    def resolve(self, name: str) -> str | None:
        """The tool that a model means by `name`, if there is only one reading."""
        if name in self.functions:
            return name
        if exact := self._aliases.get(name) or self._aliases.get(name.strip()):
            return exact
        bare = bare_name(name)
        if exact := bare if bare in self.functions else self._aliases.get(bare):
            return exact
        folded = _folded(bare)
        fits = {safe for own, safe in self._aliases.items() if folded in (_folded(own), _folded(safe))}
        return fits.pop() if len(fits) == 1 and folded else None

    def unknown(self, name: str) -> str:
        """What to say about a name that is no tool's."""
        from difflib import get_close_matches

        names = list(self.functions)
        if not names:
            return f"There is no tool named {name[:100]!r}, and there are no tools at all."
        nearest = get_close_matches(name[:100], names, n=20, cutoff=0)
        label = "The tools, nearest first" if len(nearest) == len(names) else "The nearest names"
        return f"There is no tool named {name[:100]!r}. {label}: {', '.join(nearest)}."
