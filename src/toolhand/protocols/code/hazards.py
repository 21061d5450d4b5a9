"""Monty 1.7 makes a list of a generator expression, so `any(charge(card) for card in cards)` would charge them all."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Set

_READ_ALL = {
    "Counter",
    "dict",
    "extend",
    "join",
    "list",
    "max",
    "mean",
    "min",
    "set",
    "sorted",
    "sum",
    "tuple",
    "update",
}


def eager_action(code: str, actions: Set[str], functions: Set[str]) -> str | None:
    """Words for the model, if a generator expression might run an action that Python's would not have reached."""
    words = set(re.findall(r"\w+", code))
    if "for" not in words or words.isdisjoint(actions):
        return None
    try:
        nodes = [*ast.walk(ast.parse(code))]
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return f"{type(error).__name__}: {error}"
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    harmless = (vars(builtins).keys() | functions) - actions - own
    whole = {arg for node in nodes if _called(node) in _READ_ALL for arg in getattr(node, "args", ())}
    for node in nodes:
        if isinstance(node, ast.GeneratorExp) and node not in whole:
            for call in {*ast.walk(node)} - {*ast.walk(node.generators[0].iter)}:
                name = _called(call)
                if name in own or (name and name not in harmless and isinstance(vars(call)["func"], ast.Name)):
                    return (
                        f"The generator expression in line {node.lineno} would not stop early here, and might run an "
                        "action for every item. Use a for loop with break or, to call for all, a list comprehension."
                    )
    return None


def _called(node: ast.AST) -> str:
    return getattr(node.func, "id", "") or getattr(node.func, "attr", "") if isinstance(node, ast.Call) else ""
