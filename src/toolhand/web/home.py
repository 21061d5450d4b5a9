"""One thread that loads a source and runs its plain functions, as the main thread does under `toolhand ask`.

So a file that opens a sqlite3 connection at its top works here too, while the server's loop stays free.
"""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from toolhand.tools.function import Function
from toolhand.tools.gate import GRACE, Gate
from toolhand.tools.toolset import Toolset


@contextmanager
def at_home(load: Callable[[], AbstractContextManager[Toolset]]) -> Iterator[list[Function]]:
    """The functions that `load` gives. It is called, entered and left on their thread."""
    home = Gate("source")
    loading = home.thread.call(load)
    functions = home.thread.call(loading.__enter__).functions.values()
    try:
        # All that use the thread share one gate, so that a call waits there, where Stop can still take it back.
        bound = {f.gate or f for f in functions if not (f.is_async or f.async_twin or f.pace == "overlap")}
        yield [_behind(home, f) if (f.gate or f) in bound else f for f in functions]
    finally:
        leave, free = partial(loading.__exit__, None, None, None), threading.Event()
        home.thread.submit(free.set)
        home.thread.call(leave) if free.wait(GRACE) else leave()
        home.thread.stop()


def _behind(gate: Gate, function: Function) -> Function:
    moved = copy.copy(function)
    moved.gate = gate
    return moved
