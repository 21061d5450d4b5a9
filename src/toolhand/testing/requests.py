"""Requests as a recording holds them: what a model reads in them, how they are told apart, and how two differ."""

from __future__ import annotations

import difflib
import hashlib
import json
import unicodedata
from collections.abc import Iterator
from typing import Any

from toolhand.messages import Assistant, Json, Message, ToolResult
from toolhand.models.request import Brief
from toolhand.terminal import visible
from toolhand.testing.secrets import HIDDEN, fits

_MOST_LINES, _LONGEST_LINE = 80, 300


def plain_brief(brief: Brief) -> Json:
    tools = [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in brief.tools]
    return _filled(system=brief.system, tools=tools, output_schema=brief.output_schema)


def plain_message(message: Message) -> Json:
    return _filled(
        role=message.role,
        name=isinstance(message, ToolResult) and message.name,
        status=isinstance(message, ToolResult) and message.status != "ok" and message.status,
        content=message.content,
        calls=isinstance(message, Assistant) and [{"name": c.name, "arguments": c.arguments} for c in message.calls],
        images=[hashlib.sha256(image.data).hexdigest()[:16] for image in getattr(message, "images", ())],
    )


def _filled(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}


def spelt(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


class Node:
    """A list of JSON values, as a place in the tree of all that were seen. A longer list costs only its new values."""

    def __init__(self, parent: Node | None = None, value: Any = None) -> None:
        self.parent = parent
        self.value: Any = value or {}
        self._children: dict[str, Node] = {}

    def add(self, value: Any) -> Node:
        return self._children.setdefault(spelt(value), Node(self, value))

    def find(self, value: Json) -> Node | None:
        if found := self._children.get(text := spelt(value)):
            return found
        return next((node for key, node in self._children.items() if HIDDEN in key and fits(key, text)), None)

    def path(self) -> list[Node]:
        nodes, node = [], self
        while node.parent:
            nodes.append(node)
            node = node.parent
        return nodes[::-1]


def difference(recorded: list[Json], asked: list[Json]) -> str:
    """A diff of two requests, each a brief and then its messages."""
    old, new = _lines(recorded), _lines(asked)
    if [*map(_look, old)] == [*map(_look, new)]:
        old, new = [*map(ascii, old)], [*map(ascii, new)]
    lines = [*difflib.unified_diff(old, new, "recorded", "this run", lineterm="")]
    lines = lines or [*difflib.unified_diff([*map(spelt, recorded)], [*map(spelt, asked)], lineterm="")]
    more = [f"... and {len(lines) - _MOST_LINES:,} more lines"] * (len(lines) > _MOST_LINES)
    return visible("\n".join([*lines[:_MOST_LINES], *more]))


def _look(line: str) -> str:
    """Without what a reader cannot see: spaces, line ends, and how an accent is composed."""
    return "".join(each for each in unicodedata.normalize("NFKC", line) if each.isprintable() and each != " ")


def _lines(request: list[Json]) -> list[str]:
    brief, *messages = request
    lines = [*_labelled("system", brief["system"])] if "system" in brief else []
    for key in ("tools", "output_schema"):
        lines += _labelled(key, json.dumps(brief[key], indent=1, ensure_ascii=False)) if key in brief else ()
    for message in messages:
        label = " ".join(str(message[key]) for key in ("role", "name", "status") if key in message)
        lines += _labelled(label, message["content"]) if "content" in message else ()
        lines += [f"{label}: image {image}" for image in message.get("images", ())]
        for call in message.get("calls", ()):
            lines += _labelled(f"{label} calls {call['name']}", spelt(call["arguments"]))
    return lines


def _labelled(label: str, text: str) -> Iterator[str]:
    """Long lines are broken, so that the diff shows the piece that changed."""
    for line in text.split("\n"):
        for start in range(0, len(line) or 1, _LONGEST_LINE):
            yield f"{label}: {line[start : start + _LONGEST_LINE]}"
