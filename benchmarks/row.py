"""What a module of rows is written with. It imports nothing heavy, since its memory counts in every figure."""

import gc
import resource
import sys
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter, process_time

DIALECTS = ("openai-chat", "openai-responses", "anthropic", "gemini", "react")
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Skip(Exception):
    """Raised by a row, with the reason, when something that it needs is missing."""


@dataclass(frozen=True)
class Say:
    """A reply of words. A stream has an event for each piece."""

    pieces: list[str]


@dataclass(frozen=True)
class Call:
    """A reply that calls a tool."""

    name: str
    arguments: dict


def cue(name: object) -> str:
    """Put this in a prompt or a tool's result, and the server gives the script's reply of that name."""
    return f"@cue:{name}@"


@dataclass(frozen=True)
class Row:
    name: str
    measure: Callable[["Trial"], None]  # runs in a fresh process
    sizes: tuple[int, ...]  # the usual one, and ten times that
    step: str  # what the cost is divided by
    script: Callable[[int], dict[object, Say | Call]] | None = None  # from a size to the replies, by cue
    dialect: str = "openai-chat"
    streamed: bool = False


@dataclass
class Trial:
    """One measurement of one row, at one size."""

    row: Row
    size: int
    url: str
    figures: dict = field(default_factory=dict)
    notes: dict[str, float] = field(default_factory=dict)

    def agent(self, tools, **options):
        """An agent with the defaults, on the scripted server."""
        from toolhand import Agent, Model

        if self.row.dialect == "react":
            return Agent(Model("bench", base_url=self.url), tools, protocol="react", **options)
        return Agent(Model("bench", base_url=self.url, format=self.row.dialect), tools, **options)

    @contextmanager
    def timed(self, steps: int | None = None):
        """Measure the block. It takes `size` steps unless told otherwise."""
        gc.collect()
        wall, cpu = perf_counter(), process_time()
        yield
        self.record(process_time() - cpu, perf_counter() - wall, _peak(), steps or self.size)

    def record(self, cpu: float, wall: float, peak: int, steps: int) -> None:
        """For work that `timed` cannot see, as in another process. Seconds and bytes."""
        self.figures = {"cpu": cpu, "wall": wall, "peak": peak, "steps": steps}

    def note(self, label: str, value: float) -> None:
        """Show another figure beside the row's own."""
        self.notes[label] = value

    def check(self, got: object, expected: object) -> None:
        if got != expected:
            raise AssertionError(f"expected {expected!r:.200}, got {got!r:.200}")


def _peak() -> int:
    with suppress(OSError):  # on Linux, ru_maxrss starts at the parent's peak
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAXRSS_UNIT
