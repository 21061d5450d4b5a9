"""What a run returns."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

from toolhand.errors import UsageError
from toolhand.messages import Json, Usage


class Source(Struct, frozen=True):
    """One call: what the tool was given, the object that it returned, and the text that the model saw."""

    name: str
    arguments: Json
    output: Any
    content: str
    error: str | None = None
    exception: BaseException | None = None


class Pending(Struct, frozen=True):
    """A call that waits for an answer: may it run, or did it take effect before its process died?"""

    id: str
    name: str
    arguments: Json
    reason: Literal["approval", "unknown_outcome"] = "approval"


class Result(Struct, frozen=True):
    """A run's answer and how it came about. `status` is "failed" only on an error's `.result`."""

    text: str
    output: Any
    sources: list[Source]
    usage: Usage
    status: Literal["done", "paused", "failed"] = "done"
    pending: list[Pending] = []
    conversation: str | None = None  # the id to go on by, if the run paused or the agent has a store

    def __str__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        from toolhand.observing.notebook import as_html

        return as_html(self)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        from toolhand.observing.notebook import as_text

        printer.text(as_text(self))


class PausedResult(Result, frozen=True):
    """It has no `text` or `output`, so that a pause cannot pass for an answer."""

    def __getattribute__(self, name: str) -> Any:
        if name in ("text", "output"):
            waiting = ", ".join(f"{each.name} ({each.reason})" for each in self.pending)
            raise UsageError(
                f"The run is paused at {waiting}, so it has no {name}. Look at result.pending, and answer with "
                f"{self._resumer()}.resume(approve=..., deny=..., results=...)."
            )
        return super().__getattribute__(name)

    def _resumer(self) -> str:
        return f"agent.conversation({self.conversation!r})"
