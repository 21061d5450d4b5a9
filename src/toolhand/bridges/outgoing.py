"""A function as any framework calls it: validated, timed and in its object's order, with failures put in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from toolhand.errors import ArgumentError
from toolhand.messages import Json
from toolhand.tools.arguments import read_arguments, unwrap
from toolhand.tools.function import Function
from toolhand.tools.job import UNSURE
from toolhand.tools.results import describe, shorten
from toolhand.tools.scalars import copy_json

# A tool that raises one of these is speaking to the framework that runs it.
_SIGNALS = ("langgraph.errors", "pydantic_ai.exceptions")


class CallFailed(Exception):
    """Its text is for the framework's model."""


class Export:
    """Its methods raise `CallFailed`. Approval is each bridge's job, since each framework has its own."""

    def __init__(self, name: str, function: Function) -> None:
        self.name, self.function = name, function
        self.description, self.confirm = function.description, function.mark.confirm
        self.parameters: Json = copy_json(function.parameters)  # frameworks change schemas in place

    def named(self, values: Sequence[Any], keywords: Json) -> Json:
        """Arguments of which the first came by position."""
        names = list(self.parameters.get("properties", ()))[: len(values)]
        if len(names) < len(values) or not keywords.keys().isdisjoint(names):
            raise CallFailed(f"Not run. {self.name} got too many arguments by position. Give each once, by name.")
        return dict(zip(names, values, strict=True)) | keywords

    def check(self, arguments: Json | str) -> Json:
        """The arguments, if they fit."""
        function = self.function
        try:
            given = unwrap(read_arguments(arguments), function.name, function.parameters)
            function.bind(given)
        except Exception as error:  # the validators of a user's types may raise anything
            why = shorten(str(error)) if isinstance(error, ArgumentError) else describe(error)
            raise CallFailed(f"Not run. {why}") from error
        return given

    def run(self, arguments: Json | str) -> Any:
        given = self.check(arguments)
        with self._reported():
            return self.function.call(given)

    async def arun(self, arguments: Json | str) -> Any:
        given = self.check(arguments)
        with self._reported():
            return await self.function.acall(given)

    def refuse_if_unapproved(self) -> None:
        """For a place where nobody can be asked."""
        if self.confirm:
            raise CallFailed(f"Not run. {self.name} needs a person's approval, which cannot be asked for here.")

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if type(error).__module__ in _SIGNALS:
                raise
            text = f"The tool raised {describe(error)}"
            if isinstance(error, TimeoutError) and not self.function.mark.reads:
                text += f" {UNSURE}"
            raise CallFailed(text) from error
