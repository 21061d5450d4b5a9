"""A call as text, the way Python writes it: `add(a=1, b=2)`. Nothing in it is ever evaluated."""

from __future__ import annotations

import ast
import keyword
from typing import Any

from toolhand.messages import Call, Json
from toolhand.result import Source
from toolhand.tools.results import to_plain

_WORDS = {"true": True, "false": False, "null": None}


def read_call(given: object) -> Call:
    """Raises `ValueError`."""
    if isinstance(given, Call):
        return given
    example = """Write a call as "add(a=1, b=2)" or "greet(name='Ada')", or give only the tool's name."""
    if not isinstance(given, str) or not (name := given.partition("(")[0].strip()):
        raise ValueError(f"{given!r:.100} is not a call. {example}")
    if "(" not in given:
        return Call("", name, {})
    try:
        node = _JsonWords().visit(ast.parse("f" + given[given.index("(") :].strip(), mode="eval")).body
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
            raise SyntaxError
        arguments: Json = {}
        for each in node.keywords:
            value = ast.literal_eval(each.value)
            more = {each.arg: value} if each.arg else {**value}
            if more.keys() & arguments:
                raise SyntaxError
            arguments |= more
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise ValueError(f"{given!r:.100} cannot be read. {example}") from None
    if node.args:
        raise ValueError(f"{given!r:.100} has an argument with no name. {example}")
    return Call("", name, to_plain(arguments))


class _JsonWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> Any:
        return ast.Constant(_WORDS[node.id]) if node.id in _WORDS else node


def spell_call(call: Call | Source) -> str:
    parts = [
        f"{name}={value!r}" if _is_name(name) else f"**{{{name!r}: {value!r}}}"
        for name, value in call.arguments.items()
    ]
    return f"{call.name}({', '.join(parts)})"


def _is_name(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)  # Python folds other letters
