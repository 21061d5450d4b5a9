"""One program in pydantic-monty's sandbox, run from each call of a function to the next. Knows nothing of journals."""

from __future__ import annotations

import atexit
import builtins
import os
import re
import threading
from collections.abc import Collection
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from pydantic_monty import (
    CollectString,
    ExternalResult,
    FunctionSnapshot,
    Monty,
    MontyComplete,
    MontyError,
    MontyRuntimeError,
    MontySyntaxError,
    NameLookupSnapshot,
    ResourceLimits,
)

from toolhand.tools.threads import POOL

SECONDS = 10  # of computing, and as many again of sleep. Time in tools is not counted
MAX_PROGRAMS = 256  # open at once, each in a process of its own
_LIMITS = ResourceLimits(
    max_feed_duration_secs=SECONDS, max_total_sleep_secs=SECONDS, max_memory=256 * 2**20, max_suspensions=100_000
)
_starting = threading.Lock()


class Wanted(NamedTuple):
    """A call that the program waits on."""

    name: str
    positional: tuple[Any, ...]
    keywords: dict[str, Any]
    line: int


class Failure(NamedTuple):
    words: str


@cache
def _pool(process: int) -> Monty:
    """One for each process, since a fork must not share its parent's workers."""
    pool = Monty(max_processes=MAX_PROGRAMS, checkout_timeout=60, request_timeout=3 * SECONDS).__enter__()
    atexit.register(lambda: pool.__exit__(None, None, None) if os.getpid() == process else None)
    return pool


class Sandbox:
    """With the same clock, seed and answers, a program makes the same calls. That is how one is resumed."""

    def __init__(self, code: str, functions: Collection[str], clock: str, seed: str) -> None:
        self._code, self._functions, self._clock, self._seed = code, functions, clock, seed
        self._printed = CollectString()
        self._session = ExitStack()
        self._busy = threading.Lock()
        self._closed = False
        self._at: Any = None
        self.value: Any = None

    @property
    def printed(self) -> str:
        return self._printed.output

    def advance(self, value: Any = None, error: str | None = None) -> Wanted | Failure | None:
        """Answer the last call, if there was one, and block until the next. None when the program has finished."""
        answer: ExternalResult = {"return_value": value} if error is None else {"exception": RuntimeError(error)}
        with self._busy:
            try:
                return (
                    None if self._closed else self._until_wanted(self._at.resume(answer) if self._at else self._start())
                )
            except (MontyRuntimeError, MontySyntaxError) as failure:
                return Failure(failure.display().replace("<python-input-1>", "program"))
            except (MontyError, TimeoutError) as failure:
                return Failure(f"The sandbox stopped the program: {failure}")

    def close(self) -> None:
        """A cancelled task leaves the program computing on another thread, and must not wait for it."""
        self._closed = True
        POOL.submit(self._close) if self._busy.locked() else self._close()

    def _close(self) -> None:
        with self._busy, suppress(MontyError):
            self._at = None
            self._session.close()

    def _start(self) -> Any:
        with _starting:
            pool = _pool(os.getpid())
        checkout = pool.checkout(
            limits=_LIMITS,
            os_policy={"datetime": datetime.fromisoformat(self._clock), "random_start": {"seed": self._seed}},
        )
        session = self._session.enter_context(checkout)
        session.feed_run(_prelude(self._code))
        return session.feed_start(self._code, print_callback=self._printed)

    def _until_wanted(self, at: Any) -> Wanted | Failure | None:
        while not isinstance(at, MontyComplete):
            if isinstance(at, NameLookupSnapshot):
                name = at.variable_name
                at = at.resume(value=_stand_in(name)) if name in self._functions else at.resume()
            elif not isinstance(at, FunctionSnapshot):
                return Failure("The program waits for something that will never come.")
            elif at.is_os_function:
                at = at.resume_auto()  # with no mount and no handler, all but sleep is refused
            elif (name := at.function_name) in self._functions:
                self._at = at
                line = self._code.encode(errors="replace").count(b"\n", 0, at.position.start) + 1
                return Wanted(name, at.args, at.kwargs, line)
            else:
                at = at.resume({"exception": NameError(f"name {name!r} is not defined")})
        self.value = at.output
        return None


def _prelude(code: str) -> str:
    """In `[id for id in ids]` Monty 1.7 reads Python's own `id`, unless a global of that name exists."""
    targets = " ".join(re.findall(r"(?s)\bfor\b(.{1,200}?)\bin\b", code))
    names = sorted({*re.findall(r"\w+", targets)} & vars(builtins).keys() - {"True", "False", "None", "__debug__"})
    return "".join(f"try: {name} = {name}\nexcept NameError: pass\n" for name in names)


def _stand_in(name: str) -> Any:
    """Monty knows a function that a program passes around by its name, and never calls this."""

    def function() -> None: ...

    function.__name__ = name
    return function
