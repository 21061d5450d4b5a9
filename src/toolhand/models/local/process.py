"""Starts, shares and stops the engine's processes: one for each model, for as long as this process lives."""

from __future__ import annotations

import atexit
import io
import json
import os
import secrets
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Generator
from contextlib import suppress

from toolhand.errors import UsageError
from toolhand.messages import Json
from toolhand.models.local.worker import REPORT

# This process's import path goes last, so that no script of the user's stands in for a library.
_START = "import sys; sys.path += sys.argv[1:]; from toolhand.models.local.worker import main; main()"
_lock = threading.RLock()  # re-entrant, since the collector may close an abandoned generator at any point
_running: dict[tuple[int, str, int], Process] = {}


class Process:
    """One worker. `facts` holds what it has reported: `path`, then `address` and `markers`, or an `error`."""

    def __init__(self, source: str, window: int) -> None:
        self.source = source
        self.key = secrets.token_urlsafe(32)
        self.facts: Json = {}
        self.waiting = 0
        self.ended = False
        self.kept: set[str] = set()  # the openings that the engine has been given
        self.settled = threading.Event()
        self._log: deque[str] = deque(maxlen=20)
        defaults = {
            # OpenMP's threads spin for milliseconds by default, which is ruinous when another program wants a core.
            "GOMP_SPINCOUNT": "300",
            "TQDM_MININTERVAL": "0.2" if sys.stderr and sys.stderr.isatty() else "3",
        }
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**defaults, **os.environ, "PYTHONIOENCODING": "utf-8"},
            start_new_session=True,  # Ctrl-C ends a run, and leaves the weights loaded for the next
        )
        assert self._child.stdin
        self._orders = self._child.stdin
        self._orders.write(json.dumps({"source": source, "window": window, "key": self.key}).encode() + b"\n")
        self._orders.flush()
        threading.Thread(target=self._listen, name="toolhand-local", daemon=True).start()
        atexit.register(self.stop)

    def stop(self) -> None:
        """End the worker, giving it a moment to remove a partial file."""
        self.ended = True
        atexit.unregister(self.stop)
        with suppress(OSError):
            self._orders.close()
        try:
            self._child.wait(1)
        except subprocess.TimeoutExpired:
            self._child.kill()

    def failure(self) -> UsageError:
        """Why the model did not load."""
        if "error" in self.facts:
            return UsageError(self.facts["error"])
        causes = [line.partition("error loading model")[2].lstrip(": ") for line in self._log]
        cause = next(filter(None, causes), self._log[-1] if self._log else f"exit code {self._child.returncode}")
        return UsageError(
            f"Could not load {self.facts.get('path', self.source)}: {cause[:300]!r}. If the file is damaged, delete "
            "it and fetch it again. Otherwise it may need more memory, or a newer xllamacpp."
        )

    def _listen(self) -> None:
        assert self._child.stdout
        assert self._child.stderr
        with io.TextIOWrapper(self._child.stderr, "utf-8", "replace", newline="") as progress:
            while character := progress.read(1):  # a bar's updates end in no newline
                with suppress(OSError, ValueError, AttributeError):  # stderr may be closed or absent
                    sys.stderr.write(character)
                    sys.stderr.flush()
        with io.TextIOWrapper(self._child.stdout, "utf-8", "replace") as lines:
            for line in lines:
                if line.startswith(REPORT) and not self.settled.is_set():
                    self.facts |= json.loads(line.removeprefix(REPORT))
                    if "address" in self.facts:
                        self.settled.set()
                elif line.strip():
                    self._log.append(line.strip())
        self.stop()
        self.settled.set()


def started(source: str, window: int) -> Generator[str, None, Process]:
    """Wait, with heartbeats, for a model's worker. If everyone stops waiting, it stops loading."""
    name = (os.getpid(), source, window)
    with _lock:
        process = _running.get(name)
        if process is None or process.ended:
            process = _running[name] = Process(source, window)
        process.waiting += 1
    try:
        while not process.settled.wait(0.2):
            yield ""
    finally:
        with _lock:
            process.waiting -= 1
            unwanted = not process.waiting and not process.settled.is_set()
            process.ended |= unwanted
        if unwanted:
            process.stop()
    if "address" not in process.facts:
        raise process.failure()
    return process
