"""Evaluate postponed annotations, one at a time, so that a name that is missing harms only its own parameter."""

from __future__ import annotations

import builtins
import collections.abc
import functools
import inspect
import sys
import typing
from types import CellType, CodeType, FrameType
from typing import Any

# From 3.14 annotations are evaluated when read, which fails as a whole on one missing name unless asked otherwise.
if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations

    signature_of = functools.partial(inspect.signature, annotation_format=Format.FORWARDREF)
    annotations_of = functools.partial(get_annotations, format=Format.FORWARDREF)
else:
    signature_of = inspect.signature
    annotations_of = inspect.get_annotations


class Unusable(Exception):
    """An annotation that gives no rule. `path` names the parameter, then the fields down to the cause."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.path: list[str] = []


class NoJsonForm(Unusable):
    """A type whose values a model cannot write."""

    def __init__(self, annotation: object, detail: str = "") -> None:
        name = annotation.__qualname__ if isinstance(annotation, type) else repr(annotation)
        super().__init__(f"the type {name}, which has no JSON form" + (f" ({detail})" if detail else ""))


class Scope:
    """The names that annotations of one function, class or alias can use, and what its type variables stand for."""

    def __init__(self, owner: Any, variables: dict[Any, Any] | None = None, outer: Scope | None = None) -> None:
        self.owner = owner
        self.variables = variables or {}
        self._outer = outer

    def resolve(self, annotation: Any) -> Any:
        """Evaluate an annotation if it is postponed, and again if it was quoted as well."""
        for _ in range(2):
            if isinstance(annotation, typing.ForwardRef):
                annotation = self._evaluate(annotation.__forward_arg__)
            elif isinstance(annotation, str):
                annotation = self._evaluate(annotation)
        return annotation

    def _evaluate(self, text: str) -> Any:
        try:
            return eval(_compile(text), {}, self)  # type: ignore[arg-type]
        except Exception as error:
            raise Unusable(f"the annotation {text!r}, which cannot be evaluated ({error})") from None

    def __getitem__(self, name: str) -> Any:
        for names in self._namespaces():
            if name in names:
                return names[name]
        if statement := _deferred_imports(self._globals().get("__file__")).get(name):
            found: dict[str, Any] = {"__package__": self._globals().get("__package__")}
            exec(statement, found)
            return found[name]
        if self._outer:
            return self._outer[name]
        for module in (collections.abc, typing):  # all that can be known of code with no source file
            if name in module.__all__:
                return getattr(module, name)
        raise KeyError(name)

    def _globals(self) -> dict[str, Any]:
        module = sys.modules.get(getattr(self.owner, "__module__", None) or "")
        names: dict[str, Any] = getattr(self.owner, "__globals__", None) or getattr(module, "__dict__", {})
        if not names and isinstance(self.owner, type):  # a file that was run without being put in `sys.modules`
            names = getattr(vars(self.owner).get("__init__"), "__globals__", {})
        return names

    def _namespaces(self) -> collections.abc.Iterator[collections.abc.Mapping[str, Any]]:
        owner = self.owner
        place: str = getattr(owner, "__qualname__", "")
        yield {variable.__name__: variable for variable in getattr(owner, "__type_params__", ())}
        if isinstance(owner, type):
            yield {owner.__name__: owner} | _types_in(owner)
        if closure := getattr(owner, "__closure__", None):
            cells = zip(owner.__code__.co_freevars, closure, strict=True)
            yield {name: cell.cell_contents for name, cell in cells if _is_set(cell)}
        enclosing = _running_locals(place, self._globals()) if "<locals>" in place else {}
        home: Any = None
        for step in place.rpartition("<locals>.")[2].split(".")[:-1]:
            home = getattr(home, step, None) if home else enclosing.get(step) or self._globals().get(step)
        if isinstance(home, type):
            yield _types_in(home)
        yield enclosing
        yield self._globals()
        yield vars(builtins)


def _types_in(cls: type) -> dict[str, Any]:
    """Nested classes and aliases. A method or a default named `list` or `date` must not hide the type."""
    found = {name: value for name, value in vars(cls).items() if isinstance(value, type) or typing.get_origin(value)}
    return found | {variable.__name__: variable for variable in getattr(cls, "__type_params__", ())}


def _running_locals(place: str, names: dict[str, Any]) -> dict[str, Any]:
    """The variables of the functions that a definition is nested in, if they are still running."""
    found: dict[str, Any] = {}
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals is names and place.startswith(frame.f_code.co_qualname + ".<locals>."):
            found = dict(frame.f_locals) | found
        frame = frame.f_back
    return found


@functools.lru_cache(maxsize=1024)
def _compile(text: str) -> CodeType:
    return compile(f"({text},)[0]", "<annotation>", "eval")  # in a tuple, "*Ts" and line breaks are valid


@functools.lru_cache(maxsize=64)
def _deferred_imports(file: str | None) -> dict[str, str]:
    """For each name that a file imports under `if TYPE_CHECKING:`, a statement that imports only it."""
    import ast
    import linecache

    statements: dict[str, str] = {}
    for block in ast.walk(ast.parse("".join(linecache.getlines(file or "")))):
        if isinstance(block, ast.If) and ast.unparse(block.test).endswith("TYPE_CHECKING"):
            for node in block.body:
                if isinstance(node, ast.Import | ast.ImportFrom):
                    for alias in list(node.names):
                        node.names = [alias]
                        name = alias.asname or alias.name.partition(".")[0]
                        statements[name] = statements.get(name, "") + ast.unparse(node) + "\n"
    return statements


def _is_set(cell: CellType) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True
