"""From written actions and inputs to calls. Only what has one reading is read."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from toolhand.messages import Call, Json
from toolhand.models.request import Spec
from toolhand.protocols.calls import read_calls
from toolhand.protocols.react.answers import unquoted
from toolhand.protocols.react.nesting import Nesting
from toolhand.protocols.react.written import Written
from toolhand.tools.results import encodable

_ENDINGS = {"responsetohuman", "respondtohuman", "finalanswer", "finish"}
_NOTHING = {"", "none", "null", "na", "noaction", "noinput", "noneneeded"}
_ACTION = re.compile(r"""(?s)[\[*`"']{0,3}(\w[\w./-]{0,127}(?: \w{1,32}){0,2})[\]*`"']{0,3}[.,;]?\s*+([\[({].*)?""")
_NAME = re.compile(r"[\w-]+")
_KEYWORD = re.compile(r"\s*+(\w++)\s*+=(?!=)")
_NAME_KEYS = {"action", "name", "tool", "tool_name"}
_INPUT_KEYS = {"action_input", "input", "arguments", "args", "parameters", "tool_input"}


class Malformed(Exception):
    """Says what is wrong with a step, in words for the model."""


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold() if len(name) < 200 else name


class Menu:
    """The tools that an action may name."""

    def __init__(self, tools: tuple[Spec, ...]) -> None:
        self._exact = {tool.name: tool for tool in tools}
        self._alike: dict[str, Spec | None] = {}
        for tool in tools:
            key = _key(tool.name)
            self._alike[key] = None if key in self._alike else tool

    def ends(self, name: str) -> bool:
        """Whether this action gives the answer. A tool of the same name comes first."""
        return (key := _key(name)) in _ENDINGS and key not in self._alike

    def acts(self, steps: list[Written]) -> bool:
        """Whether any step is more than `Action: None`."""
        return any((key := _key(step.text)) not in _NOTHING or key in self._alike for step in steps)

    def read(self, steps: list[Written]) -> list[Call] | str:
        """The calls that the steps make, or the answer if that is the first of them."""
        calls: list[Call] = []
        for name, given in self._actions(steps):
            if self.ends(name):
                if calls or given is None:
                    break
                return (unquoted(given) or given) if isinstance(given, str) else _dumps(given)
            if tool := self._tool(name):
                calls += _calls(tool, given)
            elif _key(name) not in _NOTHING:
                calls += read_calls("", name, given or "")  # the engine says which tools there are
        if not calls:
            raise Malformed("It has neither an Action that names a tool nor a Final Answer.")
        return calls

    def cut_off(self, steps: list[Written]) -> Call:
        """A call that stands for steps that the token limit left unreadable, so that the model is told of it."""
        found = _NAME.search(steps[0].text, 0, 200)
        name = found[0] if found else ""
        return Call("", tool.name if (tool := self._tool(name)) else name, {}, "It was cut off.")

    def _tool(self, name: str) -> Spec | None:
        return self._exact.get(name) or self._alike.get(_key(name))

    def _actions(self, steps: list[Written]) -> Iterator[tuple[str, Any]]:
        """Each action's name, and its input: text, a decoded value, or None."""
        for before, step, after in zip([None, *steps], steps, [*steps[1:], None], strict=False):
            if step.unclosed:
                raise Malformed("A quote or a code fence in it is never closed.")
            if step.kind == "input":
                if before is None or before.kind == "input":
                    raise Malformed("An Action Input has no Action before it.")
                continue
            name, given = self._action(encodable(step.text))
            if after and after.kind == "input":
                if given:
                    raise Malformed("An Action has arguments of its own as well as an Action Input.")
                given = encodable(after.text)
            yield name, given

    def _action(self, text: str) -> tuple[str, Any]:
        if text.startswith("{"):
            first, *others = read_calls("", "", text)
            fields = first.arguments
            names, inputs = fields.keys() & _NAME_KEYS, fields.keys() - _NAME_KEYS
            if len(names) == 1 and len(inputs) <= 1 and inputs <= _INPUT_KEYS and not others:
                name, given = fields[names.pop()], fields[inputs.pop()] if inputs else None
                if isinstance(name, str):
                    return name, _dumps(given) if isinstance(given, str) and given[:1] != "{" else given
        elif found := _ACTION.fullmatch(text):
            name, rest = found[1], (found[2] or "").rstrip("*`.;")
            if not rest or rest[0] == "{":
                return name, rest or None
            if rest[0] + rest[-1] == "[]" and "[" not in rest[Nesting(prose=True).feed(rest) :]:
                return name, rest[1:-1].strip()
            if rest[0] + rest[-1] == "()" and not text[found.start(2) - 1].isspace():  # else it is an aside
                tool = self._tool(name)
                return name, (tool and _listed(tool, rest)) or rest[1:-1].strip()
        raise Malformed("An Action must be the name of one tool, and nothing more.")


def _calls(tool: Spec, given: Any) -> list[Call]:
    properties, required = tool.parameters.get("properties") or {}, tool.parameters.get("required") or ()
    if given is None or given == "":
        if required:
            raise Malformed(f"The action {tool.name} has no Action Input.")
        return [Call("", tool.name, {})]
    only = next(iter(required or properties)) if len(required or properties) == 1 else None
    if not isinstance(given, str):
        return read_calls("", tool.name, {only: given} if only and not isinstance(given, dict) else given)
    if ticked := re.fullmatch(r"(?s)```(?:json)?(.*)```|`([^`]*)`", given):
        given = (ticked[1] or ticked[2] or "").strip()
    if not required and _key(given) in _NOTHING and (not only or given in ("None", "null", "N/A")):
        return [Call("", tool.name, {})]
    if (keyword := _KEYWORD.match(given)) and keyword[1] in properties and (listed := _listed(tool, f"({given})")):
        return [Call("", tool.name, listed)]
    if only is None or given.startswith(("{", f"{only}=", f"{only}:")):
        return read_calls("", tool.name, given)
    if (text := unquoted(given)) is not None:
        return [Call("", tool.name, {only: encodable(text)})]
    value = None if _takes_text(properties.get(only)) else _object({only: given})
    return [Call("", tool.name, value or {only: given})]


def _listed(tool: Spec, text: str) -> Json | None:
    """The arguments in `(1, b="x")`, if each is a literal and has a parameter of its own."""
    nesting = Nesting()
    if nesting.feed(text) < len(text):
        raise Malformed("An action's brackets do not match, or it holds more than one call.")
    items = [text[start + 1 : end] for start, end in pairwise([0, *nesting.commas, len(text) - 1])]
    names = iter(tool.parameters.get("properties") or ())
    values: dict[str, str] = {}
    for item in items[: -1 if items[-1].isspace() or not items[-1] else None]:
        keyword = _KEYWORD.match(item)
        name = keyword[1] if keyword else next(names, None)
        if name is None or name in values or (not keyword and len(items) == 1):
            return None  # one value alone is read as any input is
        values[name] = item[keyword.end() :] if keyword else item
    return _object(values)


def _object(literals: dict[str, str]) -> Json | None:
    text = ",".join(f"{_dumps(name)}:{literal}" for name, literal in literals.items())
    first, *others = read_calls("", "", f"{{{text}}}")
    return first.arguments if first.arguments.keys() == literals.keys() and not others else None


def _takes_text(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    return "string" in (schema.get("type") or ()) or any(map(_takes_text, schema.get("anyOf") or ()))


def _dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
