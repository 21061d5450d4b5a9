"""`record`: a real model, with all that passes through it written down."""

from __future__ import annotations

import os
import threading
from pathlib import Path
from typing import Self

import msgspec

from toolhand.drivers.harness import Harness
from toolhand.drivers.job import CallJob
from toolhand.effects import Flow
from toolhand.errors import ModelError, UsageError
from toolhand.events import Thought
from toolhand.messages import Assistant, Call, ToolResult
from toolhand.models.model import Model, as_model
from toolhand.models.request import Hear, Part, Request, Restart
from toolhand.stores.rows import copy_if_plain
from toolhand.testing import recording
from toolhand.testing.fixtures import Verdict
from toolhand.testing.recording import FORMAT, Chance, Exchange, Outcome, Recording, Refusal, Reply, Wanted
from toolhand.testing.requests import Node, plain_brief, plain_message
from toolhand.testing.secrets import Secrets
from toolhand.tools.job import RUNNING
from toolhand.tools.results import describe


def record(path: str | os.PathLike[str], model: Model | str | None = None) -> Recorder:
    """`with record("run.json", "local") as model:` keeps the runs on that model, once the block has ended well."""
    return Recorder(Path(path), as_model(model))


class Recorder(Model, Harness):
    def __init__(self, path: Path, real: Model) -> None:
        self.name, self.settings = real.name, real.settings
        self.window, self.takes_tools = real.window, real.takes_tools
        self.harness, self._path, self._real = self, path.absolute(), real
        self._recording = Recording(FORMAT, real.name, real.window, real.settings.max_tokens, real.takes_tools)
        self._briefs, self._messages = Node(), Node()
        self._places: dict[Node, int] = {}  # in the recording, of a brief, or of an exchange with just those messages
        self._lock = threading.Lock()
        self._open = False
        self._failure: BaseException | None = None
        self._keys = real._toolhand_secrets()

    def __enter__(self) -> Self:
        recording.make_way(self._path)
        self._open, self._tests = True, Verdict()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._open = False
        self._tests.close()
        if error is not None or not self._tests.passed:
            return
        if not self._recording.exchanges:
            raise UsageError(f"Nothing was recorded for {self._path}. Give the agent the model that record() gives.")
        secrets = Secrets(self._keys)
        if self._failure and self._path.exists():
            raise UsageError(
                f"A run failed, so {self._path} was left as it was. To record the failure, delete that file first. "
                f"{secrets.hide(describe(self._failure))}"
            )
        for exchange in self._recording.exchanges:  # a key may lie across pieces
            if (hidden := secrets.hide(text := _joined(exchange.heard))) != text:
                exchange.heard = [[hidden]]
        recording.save(self._path, secrets.hide(msgspec.to_builtins(self._recording)))

    def ask(self, request: Request, hear: Hear) -> Flow[Assistant]:
        if not self._open:
            raise UsageError("record() works only inside its block: `with record(path, model) as model:`.")
        exchange, thoughts = self._note(request), list[str]()

        def overhear(parts: list[Part]) -> Flow[None]:
            if any(isinstance(part, Restart) for part in parts):
                exchange.heard, thoughts[:] = [], []
            if text := [part for part in parts if isinstance(part, str)]:
                exchange.heard.append(text)
            thoughts.extend(part.text for part in parts if isinstance(part, Thought))
            return hear(parts)

        try:
            reply = yield from self._real.ask(request, overhear)
        except ModelError as error:
            exchange.error = Refusal(str(error), error.kind, error.status)
            raise
        size = len(repr(reply.native.payload)) if reply.native and reply.native.payload else 0
        calls = [*map(_wanted, reply.calls)]
        exchange.reply = Reply(reply.content, calls, "".join(thoughts), reply.finish, reply.problem, reply.usage, size)
        exchange.heard = []
        return reply

    def _note(self, request: Request) -> Exchange:
        kept, places = self._recording, self._places
        with self._lock:
            if (brief := request.brief.memo.get(self)) is None:
                brief = request.brief.memo[self] = self._briefs.add(plain_brief(request.brief))
            if brief not in places:
                places[brief] = len(kept.briefs)
                kept.briefs.append(brief.value)
            count, last = request.memo.get(self, (0, self._messages))
            for message in request.messages[count:]:
                last = last.add(plain_message(message))
            request.memo[self] = len(request.messages), last
            node, new = last, []
            while node.parent and node not in places:
                new.append(node.value)
                node = node.parent
            kept.exchanges.append(Exchange(places[brief], new[::-1], places.get(node), in_tool=self._in_tool()))
            places.setdefault(last, len(kept.exchanges) - 1)
            return kept.exchanges[-1]

    def _in_tool(self) -> bool:
        """Whether this is inside a call that a replay with recorded tools does not make."""
        job = RUNNING.get()
        jobs = [each for each in (job, *job.callers()) if isinstance(each, CallJob)] if job else []
        return any(each.harness is self and not each.function.nests for each in jobs)

    def admit(self, model: Model) -> None:
        self._keys.extend(model._toolhand_secrets())

    def _toolhand_secrets(self) -> list[str]:
        return [*self._keys]

    def ended(self, call: Call, result: ToolResult, job: CallJob | None) -> None:
        if self._in_tool():
            return
        outcome = Outcome(
            _wanted(call), result.content, result.status, images=[*result.images], handles=[*result.handles]
        )
        if job and job.outcome:
            source = job.outcome[1]
            outcome.error, outcome.usage = source.error, job.usage
            if isinstance(source.exception, Exception):
                outcome.raised = [
                    kind.__name__ for kind in type(source.exception).__mro__ if issubclass(kind, Exception)
                ]
            if source.error is None and (copy := copy_if_plain(source.output)) and copy[0] != result.content:
                outcome.output = copy[0]
            outcome.for_program = [*job.plain] if job.plain else []
        self._recording.outcomes.append(outcome)

    def chance(self, code: str, clock: str, seed: str) -> tuple[str, str]:
        self._recording.programs.append(Chance(code, clock, seed))
        return clock, seed

    def failed(self, error: BaseException) -> None:
        if not isinstance(error, GeneratorExit):  # a reader may leave a stream on purpose
            self._failure = self._failure or error


def _joined(heard: list[list[str]]) -> str:
    return "".join(map("".join, heard))


def _wanted(call: Call) -> Wanted:
    """A copy, since a tool may change the arguments that it is given."""
    return Wanted(call.id, call.name, msgspec.to_builtins(call.arguments), call.problem)
