"""A random model, random tools and random interruptions, which drive the engine."""

from collections import Counter

import pytest
from hypothesis import strategies as st

from toolhand.engine import resume
from toolhand.engine.decide import Advance, Ask, Confirm, Fail, Finish, Pause, Record, Rules, Start, Wait, decide
from toolhand.engine.journal import Asked, Compacted, Decided, Ended, Late, Started
from toolhand.engine.state import State, apply
from toolhand.errors import Conflict
from toolhand.messages import Assistant, Call, Native, ToolResult, User
from toolhand.result import Pending

PACES = {"write": "action", "send": "action", "read": "serial", "fetch": "overlap"}
names = st.sampled_from([*PACES, *PACES, "unknown"])


class World:
    """Plays the driver, and checks each step against the rules of scheduling."""

    def __init__(self, draw):
        self.draw, self.state, self.journal = draw, State(), []
        self.calls, self.running, self.results, self.cut_off = {}, {}, {}, []
        self.starts = Counter()

    def append(self, entry):
        view, before = self.state.view, list(self.state.view)
        self.journal.append(entry)
        apply(self.state, entry)
        assert view[: len(before)] == before, "a list that was handed out may only grow"
        assert self.state.view is view or not self.state.open or isinstance(entry, Compacted), "else it only grows"
        if isinstance(entry, ToolResult):
            assert entry.call_id not in self.results
            self.results[entry.call_id] = entry
            self.running.pop(entry.call_id, None)

    def run(self, rules):
        self.append(User("Go"))
        before = self.starts.total()
        while self.draw(st.integers(0, 30)) != 30:
            step = decide(self.state, rules)
            assert self.starts.total() - before <= rules.max_calls
            if isinstance(step, Finish | Fail):
                assert not self.running
                return self.end(isinstance(step, Finish))
            {Ask: self.ask, Start: self.start, Wait: self.wait, Record: self.record}[type(step)](step)
        return self.end(answered=False)

    def ask(self, _):
        assert self.calls.keys() == self.results.keys()
        check_pairing(self.state.view)
        self.late()
        self.turn = []
        for name in self.draw(st.lists(names, max_size=5)):
            problem = "Bad." if name == "unknown" or self.draw(st.integers(0, 9)) == 9 else None
            self.turn.append(Call(f"c{len(self.calls)}", name, {}, problem, known=name != "unknown"))
            self.calls[self.turn[-1].id] = self.turn[-1]
        text = self.draw(st.sampled_from(["Done.", "Done.", ""]))
        finish = "stop" if self.turn else self.draw(st.sampled_from(["stop", "stop", "length", "refusal", "invalid"]))
        self.append(Assistant(text, tuple(self.turn), finish, native=Native("vendor", list(self.state.view), 1)))

    def start(self, step):
        for call in step.calls:
            earlier = self.turn[: self.turn.index(call)]
            actions = [c for c in earlier if PACES.get(c.name, "action") == "action"]
            assert not call.problem
            assert all(map(self.may_follow, actions))
            assert step.pace == PACES[call.name]
            if step.pace == "action":
                assert not self.running
                assert all(c.id in self.results for c in earlier)
            assert "action" not in self.running.values()
            assert not (step.pace == "serial" and "serial" in self.running.values())
            if self.draw(st.integers(0, 9)) == 9:
                self.append(resume.not_run(self.state.turn, call, "Does not fit.", "rejected"))
                continue
            self.starts[call.id] += 1
            self.running[call.id] = step.pace
            self.append(Started(call.id, step.pace, step.pace != "action" or call.name == "write"))

    def is_action(self, id):
        return PACES[self.calls[id].name] == "action"

    def may_follow(self, action):
        return self.results[action.id].status == "ok"

    def wait(self, _):
        self.close(self.draw(st.sampled_from(list(self.running))), self.draw(st.sampled_from(STATUSES)))

    def record(self, step):
        self.append(step.entry)

    def close(self, id, status):
        self.append(ToolResult(id, self.calls[id].name, status, status))
        self.cut_off += [id] * (status == "cut_off")

    def late(self):
        if self.cut_off and self.draw(st.booleans()):
            id = self.cut_off.pop()
            self.append(Late(ToolResult(id, self.calls[id].name, "late")))

    def end(self, answered):
        for id in [id for id in self.calls if id not in self.results]:
            self.close(id, "cut_off" if id in self.running else "skipped")
        self.append(Ended(answered))
        self.late()


STATUSES = ["ok", "ok", "ok", "failed", "cut_off"]


def check_pairing(view):
    owed = []
    for message in view:
        if isinstance(message, ToolResult):
            assert message.call_id == owed.pop(0)
        else:
            assert not owed
            owed = [call.id for call in getattr(message, "calls", ())]
            assert owed or message.content
    assert not owed


class Troubled(World):
    """A world where people approve and deny, and the holder may die after any entry. "write" is idempotent."""

    def __init__(self, draw):
        super().__init__(draw)
        self.approvals, self.closed, self.answers = Counter(), {}, []

    def append(self, entry):
        if isinstance(entry, Started):
            id = entry.call_id
            guard = self.rules.guards.get(self.calls[id].name)
            assert guard != "deny"
            assert id not in self.closed
            needed = (guard == "confirm") + (0 if entry.repeatable else self.starts[id] - 1)
            assert self.approvals[id] >= needed, "each run of an action past the first needs an approval of its own"
        super().append(entry)
        if self.draw(st.integers(0, 11)) == 11:
            raise Crash

    def run(self, rules):
        self.rules = rules
        opening = [*(resume.abandonment(self.state) if self.state.open else ()), User("Go")]
        for _ in range(40):
            try:
                for entry in opening:
                    self.open_with(entry)
                if not self.go_on():
                    return
            except Crash:
                self.running, self.state = {}, State()
                for entry in self.journal:
                    apply(self.state, entry)
            if not self.state.open or self.draw(st.integers(0, 15)) == 15:
                return
            opening = resume.resumption(self.state, self.answer())

    def open_with(self, entry):
        if isinstance(entry, Decided):
            self.answers.append(entry)
            id = entry.id.partition(":")[0]
            self.approvals[id] += entry.verdict == "approve"
            if entry.verdict != "approve":
                self.closed[id] = entry.verdict
        self.append(entry)

    def answer(self):
        for old in self.answers:
            with pytest.raises(Conflict):
                resume.resumption(self.state, [old])
        verdicts = st.sampled_from(["approve", "approve", "approve", "deny", "result", None])
        drawn = [(each.id, self.draw(verdicts)) for each in resume.pending(self.state, held=False)]
        return [Decided(id, verdict, "given") for id, verdict in drawn if verdict]

    def go_on(self):
        """True if the run has paused."""
        steps = {Ask: self.ask, Start: self.start, Wait: self.wait, Record: self.record, Confirm: self.confirm}
        for _ in range(60):
            step = decide(self.state, self.rules)
            if isinstance(step, Pause):
                assert not self.running
                assert resume.pending(self.state, held=True)
                return True
            if isinstance(step, Finish | Fail):
                *results, _ = resume.abandonment(self.state)
                for entry in *results, Ended(isinstance(step, Finish)):
                    self.append(entry)
                break
            (self.advance if isinstance(step, Advance) else steps[type(step)])(step)
        return False

    def confirm(self, step):
        assert step.calls
        for call in step.calls:
            self.append(Asked(call.id, (Pending(call.id, call.name, call.arguments),)))

    def may_follow(self, action):
        return self.results[action.id].status in ("ok", "denied", "skipped")


class Crash(Exception):
    pass


def run_twice_and_close(world, guards):
    """However the runs went, each call must then have its result."""
    for _ in range(2):
        world.running = {}
        world.run(Rules(PACES, 12, 3, guards))
    for entry in resume.abandonment(world.state) if world.state.open else ():
        World.append(world, entry)
    check_pairing(world.state.view)
    assert world.calls.keys() == world.results.keys()
