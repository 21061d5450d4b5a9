"""The rule for a value that may be of several types."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from toolhand.messages import Json
from toolhand.tools.definitions import Definitions
from toolhand.tools.faults import Misfit, mismatch
from toolhand.tools.scalars import ANYTHING, INTEGER, JSON_SCALARS, NULL, Rule, reread

# While a union tries members that look alike: what each union inside made of each value, which is kept alive too.
_tried: ContextVar[dict[tuple[int, int, bool], tuple[Any, Any]] | None] = ContextVar("tried", default=None)


class Union(Rule):
    """The first member that fits as it stands, else the first that fits after a repair."""

    def __init__(self, members: Sequence[Rule]) -> None:
        flat = [part for rule in members for part in (rule._members if isinstance(rule, Union) else [rule])]
        self._members: list[Rule] = list(dict.fromkeys(flat))
        self.takes_null = any(rule.takes_null for rule in flat)
        self._has_integer = INTEGER in flat
        self.exact = self._members[0].exact

    def expected(self) -> str:
        return " or ".join(dict.fromkeys(rule.expected() for rule in self._members))

    def schema(self, definitions: Definitions) -> Json:
        if ANYTHING in self._members:
            return {}
        parts = [rule.schema(definitions) for rule in self._members]
        return {"anyOf": [branch for part in parts for branch in (part["anyOf"] if [*part] == ["anyOf"] else [part])]}

    def distance(self, value: Any) -> int | None:
        return min((far for rule in self._members if (far := rule.distance(value)) is not None), default=None)

    def convert(self, value: Any, repair: bool) -> Any:
        if (value is None and NULL in self._members) or (type(value) is int and self._has_integer):
            return value
        members = self._members
        if type(value) in (list, dict):
            nearest = self.distance(value)
            members = [rule for rule in members if nearest is not None and rule.distance(value) == nearest]
            if members and (nearest or len(members) == 1):
                return members[0].convert(value, repair)
            return self._once(members, value, repair)
        return self._first_fit(members, value, repair)

    def _once(self, members: list[Rule], value: Any, repair: bool) -> Any:
        """Each member that is tried visits the same parts again, so the unions among them remember their outcome."""
        if (tried := _tried.get()) is None:
            tried = {}
        key = (id(self), id(value), repair)
        if key not in tried:
            token = _tried.set(tried)
            try:
                tried[key] = (value, self._first_fit(members, value, repair))
            except Misfit as wrong:
                tried[key] = (value, wrong)
            finally:
                _tried.reset(token)
        if isinstance(outcome := tried[key][1], Misfit):
            raise Misfit(outcome.faults)
        return outcome

    def _first_fit(self, members: list[Rule], value: Any, repair: bool) -> Any:
        failures: list[tuple[Rule, Misfit]] = []
        for mend in (False, True) if repair else (False,):
            if mend and (read := reread(value)) is not value:
                if any(rule.is_text for rule in members):  # text that breaks a limit is still text
                    break
                if type(read) not in JSON_SCALARS and self.distance(read) is not None:
                    return self.convert(read, True)
            failures.clear()
            for rule in members:
                try:
                    return rule.convert(value, mend)
                except Misfit as wrong:
                    failures.append((rule, wrong))
        telling = [wrong for rule, wrong in failures if rule is not NULL]
        if len(telling) == 1 or (telling and type(value) in (list, dict)):
            raise min(telling, key=lambda wrong: len(wrong.faults))
        raise mismatch(self.expected(), value)
