"""The tools that toolhand adds when they are needed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from toolhand.drivers.job import CallJob
from toolhand.tools.function import Function
from toolhand.tools.job import RUNNING
from toolhand.tools.marks import observation

if TYPE_CHECKING:
    from toolhand.tools.index import Index

FOUND = 8


def reader(name: str) -> Function:
    def read_value(
        handle: Annotated[str, "Such as handle://3"],
        search: Annotated[str, "Plain text to find. Gives the lines that have it."] = "",
        offset: Annotated[int, "The character to start at."] = 0,
    ) -> object:
        """Read a page of a large result by its handle, or search it."""
        job = RUNNING.get()
        assert isinstance(job, CallJob)
        return job.handles.read(handle, offset, search)

    return _built_in(Function(observation(read_value), name=name))


def searcher(name: str, index: Index, count: int) -> Function:
    def search_tools(query: Annotated[str, "A few words for what the tool should do."]) -> str:
        found = [f"{tool.name}: {tool.description[:200]}" for tool in index.find(query, FOUND)]
        return "\n".join(["You can now call:", *found]) if found else "No tool matches. Try other words."

    about = f"Find more tools. Only some of the {count:,} are shown, so search before you say that none fits."
    return _built_in(Function(observation(search_tools), name=name, description=about))


def runner(name: str) -> Function:
    def run_code(code: str) -> None:
        """Run a Python program that calls the functions. Gives what it prints, and its last expression."""
        raise AssertionError("a run steps through the program itself")

    return _built_in(Function(run_code, name=name))


def _built_in(function: Function) -> Function:
    function.built_in = True
    return function
