"""A tool's parameters, with the words by which a request would speak of each."""

from __future__ import annotations

import re
from typing import Any

from msgspec import Struct

from toolhand.messages import Json
from toolhand.models.request import Spec
from toolhand.protocols.grammar.gbnf import kind_of, options, resolve
from toolhand.protocols.grammar.wording import Amount, given, stems

ABSURD = 10**24  # a model that loses count of its noughts goes on to the grammar's limit
_QUOTED = re.compile(r"(?<!\w)['\"]([^'\"]{2,40})['\"](?!\w)")


class Parameter(Struct, frozen=True):
    name: str
    schema: Json  # of an optional value, the part that is not null
    required: bool
    about: str  # its name and description, in lower case
    choices: list[str]  # those that it allows, or that its description quotes

    @property
    def is_number(self) -> bool:
        return kind_of(self.schema) in ("integer", "number")

    @property
    def words(self) -> set[str]:
        return stems(self.name)

    @property
    def hints(self) -> set[str]:
        """The words of its name and of its choices."""
        return stems(" ".join([self.name, *self.choices]))

    def takes(self, amount: Amount) -> bool:
        """Whether its words fit this parameter, and it needs no converting, as a percentage or another unit might."""
        if amount.power < 0 or amount.signed or amount.size > ABSURD:
            return False
        is_whole = amount.size == amount.size.to_integral_value()
        return (amount.unit or amount.label) <= stems(self.about) and (is_whole or kind_of(self.schema) == "number")

    def suggests(self, value: Any) -> bool:
        """Whether a model could have copied `value` from this parameter's default or description."""
        return value == self.schema.get("default") or given(value, self.about)


def parameters(tool: Spec) -> dict[str, Parameter]:
    root = tool.parameters
    whole, found = resolve(root, root), {}
    for name, part in (whole.get("properties") or {}).items():
        schema = resolve(part, root)
        kinds = [kind for option in options(schema) if (kind := resolve(option, root)).get("type") != "null"]
        schema = kinds[0] if len(kinds) == 1 else schema
        description = str(schema.get("description", ""))
        allowed = schema.get("enum") or resolve(schema.get("items"), root).get("enum") or _QUOTED.findall(description)
        choices = [choice for choice in allowed if isinstance(choice, str)]
        about = f"{name} {description}".replace("_", " ").lower()
        found[name] = Parameter(name, schema, name in whole.get("required", ()), about, choices)
    return found
