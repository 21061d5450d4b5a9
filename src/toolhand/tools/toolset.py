"""An agent's tools, under names that every vendor accepts."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from toolhand.effects import Flow
from toolhand.errors import UsageError
from toolhand.messages import Json
from toolhand.models.request import Spec
from toolhand.models.vendors import Format
from toolhand.models.wire import codec_for
from toolhand.tools.frameworks import framework_of
from toolhand.tools.function import Function

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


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


class Provider:
    """An object that offers several tools, and holds something until it is closed."""

    def _toolhand_functions(self) -> list[Function]:
        raise NotImplementedError

    def _toolhand_close(self, loop: AbstractEventLoop | None) -> Flow[None]:
        raise NotImplementedError


def _functions(tools: Iterable[Any]) -> Iterator[Function]:
    for tool in tools:
        if isinstance(tool, Function):
            yield tool
        elif isinstance(tool, Provider):
            yield from tool._toolhand_functions()
        elif isinstance(tool, list | tuple):
            yield from _functions(tool)
        elif isinstance(tool, type) and issubclass(tool, Provider):
            raise UsageError(f"{tool.__name__} is a class. Pass an object of it, as {tool.__name__}().")
        else:
            yield Function(tool)


class Toolset:
    """A fixed set of functions, from one tool or several. `functions` is keyed by the names that the model sees."""

    def __init__(self, tools: Any) -> None:
        single = callable(tools) or isinstance(tools, Provider) or not isinstance(tools, Iterable)
        named: dict[str, Function] = {}
        for function in _functions(
            [tools] if single or framework_of(tools) else tools
        ):  # LangChain's tools are iterable
            if function.name in named:
                way_out = 'tool.prefixed("word")' if function.gate else "Function(tool, name=...)"
                raise UsageError(f"Two tools are named {function.name!r}. Rename one with {way_out}.")
            named[function.name] = function
        self.functions: dict[str, Function] = {}
        self._aliases: dict[str, str] = {}
        for name, function in named.items():
            safe = safe_name(name)
            if safe != name and (safe in named or safe in self.functions):
                safe = _numbered(safe, name)
            self.functions[safe] = function
            self._aliases[name] = safe
        self.gates = {function.gate for function in named.values() if function.gate}

    def specs(self, names: Iterable[str] | None = None) -> tuple[Spec, ...]:
        chosen = self.functions if names is None else {name: self.functions[name] for name in names}
        return tuple([Spec(name, f.description, f.parameters) for name, f in chosen.items()])

    def json_schema(self, format: Format) -> list[Json]:
        """The tools as a request of that format declares them. The caller may change the list."""
        declared: list[Json] = msgspec.to_builtins(codec_for(format).declare(self.specs()))
        return declared

    def close(self, loop: AbstractEventLoop | None) -> Flow[None]:
        """Close each object once, the last first. If some raise, the others are still closed."""
        owners = {id(f.owner): f.owner for f in self.functions.values() if isinstance(f.owner, Provider)}
        errors: list[BaseException] = []
        for owner in reversed(owners.values()):
            try:
                yield from owner._toolhand_close(loop)
            except GeneratorExit:
                raise
            except BaseException as error:
                errors.append(error)
        if errors:
            first = min(errors, key=lambda error: isinstance(error, Exception))  # an interrupt must not be lost
            for other in errors:
                if other is not first:
                    first.add_note(f"Closing another tool raised {other!r}")
            raise first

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
