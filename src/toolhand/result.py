"""What a run returns."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

from toolhand.messages import Json, Usage


class Source(Struct, frozen=True):
    """One call: what the tool was given, the object that it returned, and the text that the model saw."""

    name: str
    arguments: Json
    output: Any
    content: str
    error: str | None = None
    exception: BaseException | None = None


class Result(Struct, frozen=True):
    """A run's answer and how it came about. `status` is "failed" only on an error's `.result`."""

    text: str
    output: Any
    sources: list[Source]
    usage: Usage
    status: Literal["done", "failed"] = "done"

    def __str__(self) -> str:
        return self.text
