"""What stands in for a model, and for a function."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from toolhand.effects import Flow
from toolhand.errors import ToolhandError
from toolhand.messages import Json
from toolhand.models.model import Model
from toolhand.models.request import Hear, Settings
from toolhand.tools.function import Function


class Diverged(ToolhandError, AssertionError):
    """A run did not go as its recording or its script says."""


class Offline(Model):
    """A model with no server and no engine behind it."""

    def __init__(self, name: str, settings: Settings, takes_tools: bool = True) -> None:
        self.name, self.settings, self.window, self.takes_tools = name, settings, settings.context_window, takes_tools


def speak(text: str, hear: Hear) -> Flow[None]:
    """Give a reply's text a word at a time, as a stream would."""
    if text:
        yield from hear(re.findall(r"\s*\S+|\s+", text))


class Substitute(Function):
    """A tool as the model knows it, which gives `answer()` and never runs. It still refuses unfit arguments."""

    def __init__(self, real: Function, answer: Callable[[], Any], *, checks: bool = True) -> None:
        super().__init__(real)
        self._answer, self._checks = answer, checks
        self.mark = replace(real.mark, parallel=real.pace == "overlap")
        self.is_async, self.async_twin, self.nests = False, None, False
        self.built_in = real.built_in or not checks  # which leaves the handles among its arguments as they are

    def bind(self, arguments: Json, held: set[int] | None = None) -> Callable[[], Any]:
        if self._checks:
            super().bind(arguments, held)
        return self._answer
