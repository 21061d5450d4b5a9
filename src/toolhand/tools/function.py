"""`Function`: any callable as a tool."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from toolhand.errors import ArgumentError
from toolhand.messages import Json
from toolhand.tools.arguments import read_arguments
from toolhand.tools.marks import Mark, mark_of
from toolhand.tools.schema import Shape


class Function:
    """A callable with the name, description and JSON Schema that a model needs to call it."""

    def __init__(
        self,
        callable: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        parameters: Json | None = None,
    ) -> None:
        self.callable = callable
        self.name: str = name or callable.__name__
        self.description: str = description or inspect.getdoc(callable) or ""
        self.mark = mark_of(callable) or Mark()
        self.is_async = inspect.iscoroutinefunction(callable)
        found = inspect.signature(callable, eval_str=True).parameters.values()
        self._shapes = {p.name: Shape(Any if p.annotation is p.empty else p.annotation) for p in found}
        self._required = [p.name for p in found if p.default is p.empty]
        self.parameters: Json = parameters or {
            "type": "object",
            "properties": {key: shape.schema for key, shape in self._shapes.items()},
            "required": self._required,
        }

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.callable(*args, **kwargs)

    def bind(self, arguments: Json) -> Callable[[], Any]:
        if wrong := (arguments.keys() - self._shapes.keys()) | (set(self._required) - arguments.keys()):
            raise ArgumentError(f"Unknown or missing parameters: {sorted(wrong)}")
        return functools.partial(self.callable, **{k: self._shapes[k].convert(v) for k, v in arguments.items()})

    def call(self, arguments: Json | str) -> Any:
        from toolhand.tools.threads import run_coroutine

        value = self.bind(read_arguments(arguments))()
        return run_coroutine(value) if inspect.isawaitable(value) else value

    async def acall(self, arguments: Json | str) -> Any:
        from toolhand.tools.threads import in_thread

        thunk = self.bind(read_arguments(arguments))
        value = thunk() if self.is_async else await in_thread(thunk)
        return await value if inspect.isawaitable(value) else value
