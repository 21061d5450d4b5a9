"""What an agent's runs have in common, worked out once."""

from __future__ import annotations

import zlib
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from toolhand.engine.journal import Actions
from toolhand.messages import System
from toolhand.models.model import Model
from toolhand.models.request import Brief
from toolhand.protocols.choice import Protocol
from toolhand.protocols.output import Output
from toolhand.result import Pending
from toolhand.tools.results import dumps
from toolhand.tools.toolset import Toolset

if TYPE_CHECKING:
    from toolhand.protocols.code import Library
    from toolhand.tools.index import Index

MAX_TOOLS = 128
Approve = Callable[[Pending], bool | Awaitable[bool]]


class Setup(Struct, frozen=True):
    model: Model
    protocol: Protocol
    system_prompt: str | None
    output: Output | None
    actions: Actions
    approve: Approve | None


class Plan:
    """A setup with its tools. Never changed, so runs share it."""

    def __init__(self, setup: Setup, tools: Toolset) -> None:
        self.setup, self.tools = setup, tools
        self.paces = {name: function.pace for name, function in tools.functions.items()}
        self.reader, self.searcher, self.runner = map(self._free_name, ("read_value", "search_tools", "run_code"))
        self.writes_code = setup.protocol == "code"
        self.paces[self.reader] = self.paces[self.searcher] = "serial"
        self._with_own: dict[tuple[bool, bool], Toolset] = {} if self.writes_code else {(False, False): tools}
        self.guards = self.guards_under(setup.actions)
        if self.writes_code:
            import toolhand.protocols.code  # noqa: F401 (a missing extra is better told now than in a run)

            self.paces[self.runner] = "action"
        self._brief = Brief(self._system(()), tools.specs(), setup.output.schema if setup.output else None)

    def guards_under(self, actions: Actions) -> dict[str, Literal["confirm", "deny"]]:
        return {
            name: "deny" if actions == "deny" else "confirm"
            for name, function in self.tools.functions.items()
            if not function.mark.reads and (function.mark.confirm or actions != "run")
        }

    def brief(self, extra: tuple[System, ...]) -> Brief:
        """The fixed part of each request, for a conversation that began with these system messages."""
        return replace(self._brief, system=self._system(extra), memo={}) if extra else self._brief

    def is_crowded(self, window: int | None, reads: bool) -> bool:
        """Whether there are more tools than vendors take, or than leave room to work in."""
        count = len(self.tools.functions)
        return count + reads > MAX_TOOLS or (count > 3 and window is not None and self._total_size > 1.6 * window)

    def with_own(self, reads: bool, searches: bool) -> Toolset:
        if (reads, searches) not in self._with_own:
            from toolhand.drivers import built_in

            own = [built_in.reader(self.reader)] if reads else []
            own += [built_in.searcher(self.searcher, self.index, len(self.tools.functions))] if searches else []
            own += [built_in.runner(self.runner)] if self.writes_code else []
            self._with_own[reads, searches] = self.tools.plus(own)
        return self._with_own[reads, searches]

    @cached_property
    def index(self) -> Index:
        from toolhand.tools.index import Index

        return Index(self.tools.specs())

    @cached_property
    def library(self) -> Library:
        from toolhand.protocols.code import Library

        return Library(self.tools)

    @cached_property
    def sizes(self) -> dict[str, int]:
        """Of each tool's declaration, in bytes."""
        return {spec.name: len(dumps(spec)) for spec in self.tools.specs()}

    @cached_property
    def _total_size(self) -> int:
        return sum(self.sizes.values())

    @cached_property
    def checksums(self) -> dict[str, int]:
        """For each tool, of what decides the meaning of a call: its parameters, and whether it only reads."""
        return {
            name: zlib.crc32(msgspec.json.encode((_bare(f.parameters), f.mark.reads), order="sorted"))
            for name, f in self.tools.functions.items()
        }

    def _free_name(self, name: str) -> str:
        """For a tool of toolhand's own, which must not hide one of the program's."""
        return f"toolhand_{name}" if name in self.tools.functions else name

    def _system(self, extra: tuple[System, ...]) -> str | None:
        output = self.setup.output
        parts = [self.setup.system_prompt, *(m.content for m in extra), output and output.instruction]
        return "\n\n".join(dict.fromkeys(part for part in parts if isinstance(part, str) and part)) or None


def _bare(schema: Any) -> Any:
    """A schema without its prose."""
    if isinstance(schema, dict):
        return {key: _bare(value) for key, value in schema.items() if key != "description" or type(value) is not str}
    return [*map(_bare, schema)] if isinstance(schema, list) else schema
