"""A conversation as items for the page.

The journal says what happened, so a stored conversation and a live one look alike, and compaction hides nothing.
Events add what no journal has: text as it arrives, times, progress, and the calls of nested agents.
"""

from __future__ import annotations

from time import perf_counter
from typing import Any

from toolhand import events
from toolhand.engine import journal as entries
from toolhand.messages import Assistant, Call, Image, Json, System, ToolResult, Usage, User, image_type
from toolhand.result import Pending
from toolhand.stores.journal import Journal
from toolhand.web.feed import Feed
from toolhand.web.prose import Prose
from toolhand.web.values import clip, show_arguments, show_result

MAX_IMAGES = 12  # of one message


class Transcript:
    def __init__(self, journal: Journal) -> None:
        self._journal, self.feed = journal, Feed()
        self._start_over()

    def _start_over(self) -> None:
        self.feed.clear()
        self.images: list[bytes] = []
        self._entries, self._read = self._journal.entries, 0
        self._state = self.feed.add("state", status="loading", pending=[])
        self._turn = 0  # the id of the prompt that items belong to
        self._calls: dict[str, Json] = {}
        self._open: list[tuple[Any, Json]] = []  # calls under way, with what their `CallFinished` is known by
        self._drafts: dict[str, Json] = {}  # the text and the thought that are arriving
        self._program: int | None = None
        self._request: Json | None = None
        self._said: Json | None = None
        self._ending: Json | None = None
        self._zero: float | None = None
        self._elapsed = 0.0

    @property
    def clock(self) -> float:
        """Seconds into the turn. It stands still while a person is asked."""
        return self._elapsed if self._zero is None else perf_counter() - self._zero

    def catch_up(self) -> None:
        if self._journal.entries is not self._entries:
            self._start_over()
        while self._read < len(self._entries):
            self._read += 1
            self._enter(self._entries[self._read - 1])

    def hear(self, event: events.Event, began: float = 0.0) -> None:
        """`began` is when a call really started, if that was before its event."""
        self.catch_up()
        if isinstance(event, events.CallStarted):
            self._call_started(event, perf_counter() - began if began else 0.0)
        elif isinstance(event, events.CallFinished):
            self._call_finished(event)
        elif isinstance(event, events.CallProgress):
            for key, item in self._open:
                if key[:3] == (event.depth, event.id, event.name):
                    self.feed.update(item, progress=clip(event.text, 300))
        elif not event.depth:
            self._hear_model(event)

    def stop(self, failure: str | None, tone: str = "error") -> None:
        """The run is over, or paused."""
        self.catch_up()
        self._elapsed, self._zero = self.clock, None
        self._close_drafts("done")
        for item in [self._request, *(item for _, item in self._open)]:
            if item and "seconds" not in item:
                self.feed.update(item, seconds=self.clock - item["start"])
            if item and item["kind"] == "call" and item["state"] == "running":
                self.feed.update(item, state="cut_off" if failure else "paused")
        self._request, self._open = None, []
        if failure:
            self.feed.update(self._ending or self._add("note"), tone=tone, text=clip(failure))

    def rest(self, status: str, pending: list[Pending]) -> None:
        """Say how the conversation stands while this server runs nothing in it."""
        self.catch_up()
        if self._state["status"] != status or [p["id"] for p in self._state["pending"]] != [p.id for p in pending]:
            for item in self._calls.values():
                if item["state"] == "running" and status != "elsewhere":
                    self.feed.update(item, state="paused" if item["id"] == self._program else "unknown")
            asked = [
                {"id": p.id, "name": p.name, "reason": p.reason, "arguments": show_arguments(p.arguments, whole=True)}
                for p in pending
            ]
            self.feed.update(self._state, status=status, pending=asked)

    def _add(self, kind: str, **fields: Any) -> Json:
        return self.feed.add(kind, turn=self._turn, **fields)

    def _enter(self, entry: entries.Entry | System) -> None:
        match entry:
            case entries.History():
                for message in entry.messages:
                    self._enter(message)
            case System():
                self._add("note", text=f"System: {clip(entry.content)}")
            case User(correction=True):
                if self._said:
                    self.feed.update(self._said, state="void")
                self._add("note", text=f"Sent back to the model: {clip(entry.content)}")
            case User():
                item = self.feed.add("user", text=clip(entry.content), images=self._keep(entry.images))
                self._turn = item["turn"] = item["id"]
                self._elapsed, self._said, self._ending, self._program = 0.0, None, None, None
            case Assistant():
                self._reply(entry)
            case entries.Entered():
                self._program = self.feed.update(self._calls[entry.call_id], state="running")["id"]
            case entries.Stepped():
                self._call(entry.call, self._program)
            case entries.Started():
                self.feed.update(self._calls[entry.call_id], state="running")
            case entries.Asked():
                self.feed.update(self._calls[entry.call_id], state="asking")
            case entries.Decided(verdict="approve") if entry.id in self._calls:
                self.feed.update(self._calls[entry.id], approved=True, state="waiting")
            case ToolResult():
                self._result(entry)
            case entries.Late():
                self._result(entry.result)
            case entries.Spent():
                self._add("request", name="inner", tokens=_tokens(entry.usage))
            case entries.Compacted():
                what = "Earlier turns were summarised" if entry.notes else "Old results were set aside"
                self._add("note", text=f"{what} to fit the model's window. They are still shown here.")
            case entries.Ended(answered=False):
                self._ending = self._add("note", text="This turn ended with no answer.")

    def _reply(self, reply: Assistant) -> None:
        self.feed.update(self._request or self._add("request", name="model"), tokens=_tokens(reply.usage))
        self._said = self._draft("text") if reply.content or "text" in self._drafts else None
        if self._said:
            self._said["prose"].finish(reply.content)
        self._close_drafts("done")
        for call in reply.calls:
            self._call(call, None)

    def _call(self, call: Call, parent: int | None) -> None:
        shown = show_arguments(call.arguments)
        self._calls[call.id] = self._add("call", name=call.name, arguments=shown, state="waiting", parent=parent)

    def _result(self, result: ToolResult) -> None:
        if (item := self._calls.get(result.call_id)) is None:
            return
        source, value = self._journal.sources.get(result.call_id), None
        if result.status == "ok":
            value = source.output if source else (self._journal.value(result.call_id) or (result.content,))[0]
        shown = show_result(result.content, value, source.exception if source else None)
        self.feed.update(item, state=result.status, result=shown, images=self._keep(result.images), progress=None)

    def _keep(self, images: tuple[Image, ...]) -> list[int]:
        """Only the four formats that cannot hold a script."""
        first = len(self.images)
        self.images += [image.data for image in images[:MAX_IMAGES] if image_type(image.data)]
        return [*range(first, len(self.images))]

    def _hear_model(self, event: events.Event) -> None:
        match event:
            case events.TextDelta() | events.Thought():
                item = self._draft("text" if isinstance(event, events.TextDelta) else "thought")
                item["prose"].add(event.text)
                self.feed.update(item)
            case events.RunStarted():
                self._zero, self._ending = perf_counter() - self._elapsed, None
                self.feed.update(self._state, status="running", pending=[])
            case events.RequestStarted():
                self._request = self._add("request", name="model", start=self.clock)
            case events.ReplyReceived() if self._request:
                self.feed.update(self._request, seconds=event.seconds)
                self._request = None
            case events.TextDiscarded():
                self._close_drafts("void")
            case events.Waiting():
                self._add("note", text=f"Waiting {event.seconds:.1f} s: {clip(event.reason, 500)}")

    def _draft(self, kind: str) -> Json:
        if kind not in self._drafts:
            self._drafts[kind] = self._add(kind, prose=Prose(), state="streaming")
        return self._drafts[kind]

    def _close_drafts(self, state: str) -> None:
        while self._drafts:
            _, item = self._drafts.popitem()
            item["prose"].finish()
            self.feed.update(item, state=state)

    def _call_started(self, event: events.CallStarted, head_start: float) -> None:
        if event.depth:
            around = [item["id"] for key, item in self._open if key[0] == event.depth - 1]
            parent = around[0] if len(around) == 1 else None
            item = self._add("call", name=event.name, arguments=show_arguments(event.arguments), parent=parent)
        else:
            item = self._calls[event.id]
        item.pop("seconds", None)
        self.feed.update(item, state="running", start=self.clock - head_start, early=bool(head_start))
        # Agents that run side by side may give their calls the same ids.
        self._open.append(((event.depth, event.id, event.name, event.arguments), item))

    def _call_finished(self, event: events.CallFinished) -> None:
        source = event.source
        key = (event.depth, event.id, source.name, source.arguments)
        if (place := next((n for n, (each, _) in enumerate(self._open) if each == key), None)) is None:
            return
        _, item = self._open.pop(place)
        # A call may have waited for its object since its start was told.
        start = item["start"] if item["early"] else max(item["start"], self.clock - event.seconds)
        self.feed.update(item, start=start, seconds=event.seconds)
        if event.depth:
            state = "ok" if source.error is None else "failed"
            shown = show_result(source.content, source.output, source.exception)
            self.feed.update(item, state=state, result=shown, progress=None)


def _tokens(usage: Usage) -> Json:
    return {"input": usage.input_tokens, "output": usage.output_tokens, "cached": usage.cached_tokens}
