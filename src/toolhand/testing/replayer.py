"""`replay`: a model that answers from a recording, and only the requests that are in it."""

from __future__ import annotations

import os
import threading
from collections import defaultdict, deque
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal, Self

from msgspec import UNSET

from toolhand.drivers.harness import Harness
from toolhand.drivers.job import CallJob
from toolhand.effects import Flow
from toolhand.errors import ArgumentError, ModelError, UsageError
from toolhand.events import Thought
from toolhand.messages import Assistant, Call, Json, Native, ToolResult
from toolhand.models.model import Model
from toolhand.models.request import Hear, Request, Settings
from toolhand.result import Source
from toolhand.terminal import visible
from toolhand.testing.double import Diverged, Offline, Substitute, speak
from toolhand.testing.recording import Chance, Outcome, Wanted, load
from toolhand.testing.requests import Node, difference, plain_brief, plain_message, spelt
from toolhand.testing.secrets import HIDDEN, Secrets
from toolhand.tools.function import Function

_WAY_OUT = "If the change is meant, record the run again."


def replay(path: str | os.PathLike[str], *, tools: Literal["real", "recorded"] = "real") -> Replayer:
    """`with replay("run.json") as model:` gives the recorded replies, and raises `Diverged` if the run differs.

    With `tools="recorded"` no tool runs: each call ends as it did then.
    """
    if tools not in ("real", "recorded"):
        raise UsageError(f'tools is "real" or "recorded", not {tools!r:.100}. The tools themselves go to the agent.')
    return Replayer(Path(path), tools == "real")


class Replayer(Offline, Harness):
    """Requests are found by what they say, not by their order, so runs that overlap may do so in any way."""

    def __init__(self, path: Path, runs_tools: bool) -> None:
        kept = load(path)
        settings = Settings(max_tokens=kept.max_tokens, context_window=kept.context_window)
        super().__init__(kept.model, settings, kept.takes_tools)
        self.harness, self._path, self._runs_tools, self._exchanges = self, path, runs_tools, kept.exchanges
        self._briefs, self._messages = Node(), Node()
        briefs = [*map(self._briefs.add, kept.briefs)]
        self._requests: list[tuple[Node, Node]] = []
        self._unasked: defaultdict[tuple[Node | None, Node | None], deque[int]] = defaultdict(deque)
        for index, exchange in enumerate(kept.exchanges):
            last = self._messages if exchange.follows is None else self._requests[exchange.follows][1]
            for message in exchange.messages:
                last = last.add(message)
            self._requests.append((briefs[exchange.brief], last))
            if runs_tools or not exchange.in_tool:
                self._unasked[self._requests[-1]].append(index)
        self._outcomes: defaultdict[str, deque[Outcome]] = defaultdict(deque)
        self._rejections = {_key(each.call): each for each in kept.outcomes if each.status == "rejected"}
        for outcome in kept.outcomes:
            if outcome.status != "rejected":
                self._outcomes[_key(outcome.call)].append(outcome)
        self._programs: defaultdict[str, deque[Chance]] = defaultdict(deque)
        for program in kept.programs:
            self._programs[program.code].append(program)
        self._secrets, self._lock = Secrets(), threading.Lock()
        self._divergence: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """A divergence that the program or an outer agent caught still fails the test."""
        if error is not None:
            return
        if self._divergence:
            raise Diverged(self._divergence)
        if left := self._left():
            last = self._requests[left[0]][1].value
            raise self._diverge(
                f"it never made {len(left)} of the {len(self._exchanges)} recorded requests. The first of them ends "
                f"with this {last.get('role')} message: {last.get('content', '')!r:.1000}"
            )

    def ask(self, request: Request, hear: Hear) -> Flow[Assistant]:
        __tracebackhide__ = True
        with self._lock:
            if self._divergence:
                raise Diverged(self._divergence)
            if not (waiting := self._unasked.get(self._locate(request))):
                raise self._diverge(self._explain(request))
            exchange = self._exchanges[waiting.popleft()]
        if reply := exchange.reply:
            if reply.thought:
                yield from hear([Thought(reply.thought)])
            yield from speak(reply.text, hear)
            calls = tuple(Call(each.id, each.name, deepcopy(each.arguments), each.problem) for each in reply.calls)
            native = Native("recording", " " * (reply.vendor_size - len(repr("")))) if reply.vendor_size else None
            return Assistant(reply.text, calls, reply.finish, reply.usage, native, reply.problem)
        for pieces in exchange.heard:
            yield from hear([*pieces])
        if error := exchange.error:
            raise ModelError(error.message, kind=error.kind, status=error.status)
        raise self._diverge("it waits for the rest of a reply that the recorded run left unfinished.")

    def _locate(self, request: Request) -> tuple[Node | None, Node | None]:
        if self not in request.brief.memo:
            request.brief.memo[self] = self._find(self._briefs, plain_brief(request.brief))
        count, last = request.memo.get(self, (0, self._messages))
        for message in request.messages[count:]:
            last = last and self._find(last, plain_message(message))
        request.memo[self] = len(request.messages), last
        return request.brief.memo[self], last

    def _find(self, node: Node, value: Json) -> Node | None:
        return node.find(value) or node.find(self._secrets.hide(value))

    def _left(self) -> list[int]:
        return sorted(index for waiting in self._unasked.values() for index in waiting)

    def _explain(self, request: Request) -> str:
        """How the request differs from the nearest recorded one that has not been made."""
        brief = self._locate(request)[0]
        asked = [brief.value if brief else self._secrets.hide(plain_brief(request.brief))]
        node, shared = self._messages, {self._messages: 0}
        for message in request.messages:  # those that fit are shown as recorded, and so with no secret
            found = len(asked) == len(shared) and self._find(node, plain_message(message))
            asked.append(found.value if found else self._secrets.hide(plain_message(message)))
            if found:
                node, shared[found] = found, len(shared)
        if not (left := self._left()):
            last = asked[-1]
            return (
                f"it makes more requests than the {len(self._exchanges)} recorded. The extra one ends with this "
                f"{last['role']} message: {last.get('content', '')!r:.1000}"
            )

        def nearness(index: int) -> tuple[int, bool, int]:
            its_brief, last = self._requests[index]
            trail = []
            while last not in shared and last.parent:
                trail.append(last)
                last = last.parent
            shared.update(dict.fromkeys(trail, shared[last]))
            return shared[last], its_brief is brief, -index

        its_brief, last_node = self._requests[nearest := max(left, key=nearness)]
        diff = difference([its_brief.value, *(each.value for each in last_node.path())], asked)
        if self._runs_tools and any(HIDDEN in spelt(each.get("calls", [])) for each in asked):
            diff += f'\nA call held a secret, so it now has the word {HIDDEN}. Replay it with tools="recorded".'
        return f"request {nearest + 1} of {len(self._exchanges)} is not as recorded.\n{diff}"

    def _diverge(self, how: str) -> Diverged:
        self._divergence = self._divergence or visible(f"The run diverged from {self._path}: {how}\n{_WAY_OUT}")
        return Diverged(self._divergence)

    def admit(self, model: Model) -> None:
        if not isinstance(model, Offline):
            raise self._diverge(
                f"an agent inside a tool would ask the real model {model.name}. Give it a recording's model too, "
                'or replay with tools="recorded".'
            )

    def job(self, call: Call, function: Function, *rest: Any) -> CallJob:
        if self._runs_tools or (function.nests and isinstance(getattr(function.owner, "model", None), Offline)):
            return super().job(call, function, *rest)
        key = _key(call)
        by_handle = "handle://" in key  # the objects are not in the recording, so it must say whether they fitted
        if by_handle and not self._outcomes[key] and (rejection := self._rejections.get(key)):
            raise ArgumentError(rejection.content.removeprefix("Not run. "))

        def answer() -> Outcome:
            try:
                return self._outcomes[key].popleft()
            except IndexError:
                raise self._diverge(
                    f"it calls {call.name} with {spelt(call.arguments):.500}, which did not run."
                ) from None

        return _RecordedJob(call, Substitute(function, answer, checks=not by_handle), *rest)

    def chance(self, code: str, clock: str, seed: str) -> tuple[str, str]:
        if waiting := self._programs[code]:
            return (program := waiting.popleft()).clock, program.seed
        return clock, seed


class _RecordedJob(CallJob):
    def _put_in_words(self) -> None:
        if not isinstance(kept := self.value, Outcome):
            return super()._put_in_words()
        call, error = self.call, None if kept.status == "ok" else kept.error or kept.content
        output = None if error else kept.content if kept.output is UNSET else kept.output
        self.plain, self.usage = (kept.for_program[0],) if kept.for_program else None, kept.usage
        result = ToolResult(call.id, call.name, kept.content, kept.status, tuple(kept.images), tuple(kept.handles))
        self.outcome = result, Source(self.function.name, call.arguments, output, kept.content, error, _exception(kept))
        return None


def _exception(outcome: Outcome) -> Exception | None:
    """One of a new class that has the recorded names, since a recording must not choose what is imported."""
    if not outcome.raised:
        return None
    kind: type[Exception] = Exception
    for name in reversed(outcome.raised):
        kind = type(name, (kind,), {})
    return kind((outcome.error or "").partition(": ")[2])


def _key(call: Call | Wanted) -> str:
    return spelt([call.id, call.name, call.arguments])
