"""What an agent's runs have in common, worked out once."""

from __future__ import annotations

from msgspec.structs import replace

from toolhand.messages import System
from toolhand.models.model import Model
from toolhand.models.request import Brief
from toolhand.protocols.choice import Protocol
from toolhand.protocols.output import Output
from toolhand.tools.toolset import Toolset


class Plan:
    """A model with the tools, instructions and output type that it is given. Never changed, so runs share it."""

    def __init__(
        self, model: Model, protocol: Protocol, tools: Toolset, system_prompt: str | None, output: Output | None
    ) -> None:
        self.model, self.tools, self.system_prompt, self.output = model, tools, system_prompt, output
        self.protocol: Protocol = protocol
        self.paces = {name: function.pace for name, function in tools.functions.items()}
        self._brief = Brief(self._system(()), tools.specs(), output.schema if output else None)

    def with_tools(self, tools: Toolset) -> Plan:
        return Plan(self.model, self.protocol, tools, self.system_prompt, self.output)

    def brief(self, extra: tuple[System, ...]) -> Brief:
        """The fixed part of each request, for a conversation that began with these system messages."""
        return replace(self._brief, system=self._system(extra), memo={}) if extra else self._brief

    def _system(self, extra: tuple[System, ...]) -> str | None:
        parts = [self.system_prompt, *(m.content for m in extra), self.output and self.output.instruction]
        return "\n\n".join(dict.fromkeys(part for part in parts if isinstance(part, str) and part)) or None
