"""The engine's rules still hold when the view is compacted, and when programs make the calls."""

from hypothesis import given, settings
from hypothesis import strategies as st
from worlds import PACES, Troubled, World, check_pairing, run_twice_and_close

from toolhand.engine import compaction
from toolhand.engine.decide import Rules
from toolhand.engine.journal import Compacted, Entered, Stepped
from toolhand.engine.state import State, apply
from toolhand.messages import Assistant, Call, ToolResult


class Cramped(World):
    def ask(self, step):
        state = self.state
        if self.draw(st.booleans()):
            ids = [m.call_id for m in state.view if isinstance(m, ToolResult) and self.draw(st.booleans())]
            self.append(Compacted(None, tuple(ids)))
            assert all(compaction.handle(state.call_ids[id]) in state.handles for id in ids)
        if self.draw(st.booleans()):
            cut = compaction.place_to_cut(state.view, state.start, self.draw(st.integers(0, 600)))
            self.append(Compacted(None, (), max(cut, 2 * (state.summary is not None)), "Summary", "Notes"))
        assert state.view[state.start] is state.prompt
        assert not isinstance(state.view[0], Assistant)
        super().ask(step)


@settings(max_examples=200)
@given(st.data())
def test_a_compacted_view_is_a_valid_history_and_no_action_is_forgotten(data):
    world = Cramped(data.draw)
    for _ in range(3):
        world.run(Rules(PACES, 12, 3))
        check_pairing(world.state.view)
    state, replayed = world.state, State()
    assert [call.id for call, _ in state.actions] == [id for id in world.starts if world.is_action(id)]
    for index, message in enumerate(state.view):
        if isinstance(message, Assistant) and message.native and message.native.binding is not None:
            assert message.native.payload == state.view[:index]
    for entry in world.journal:
        apply(replayed, entry)
    assert replayed.view == state.view


class Programmed(Troubled):
    """Each call to "write" that the model makes is a program."""

    def __init__(self, draw):
        super().__init__(draw)
        self.steps = {}

    def start(self, step):
        if program := self.state.program:
            self.turn = list(program.steps[-1].calls)
        elif step.calls[0].name == "write":
            return self.append(Entered(step.calls[0].id, "noon"))
        else:
            self.turn = list(self.state.turn.calls)
        return super().start(step)

    def advance(self, _):
        program = self.state.program
        if name := self.draw(st.sampled_from([None, "send", "send", "read", "fetch"])):
            call = Call(f"c{len(self.calls)}", name, {"number": len(self.calls)})
            self.calls[call.id], self.steps[call.id] = call, program.call.id
            return self.append(Stepped(call))
        whole = self.draw(st.booleans())
        return self.append(ToolResult(program.call.id, "write", "Whole") if whole else program.ended("Error", "failed"))


@settings(max_examples=200)
@given(st.data(), st.sampled_from([{}, {"send": "confirm"}]))
def test_through_pauses_and_crashes_a_program_that_stops_tells_each_action_that_it_ran(data, guards):
    world = Programmed(data.draw)
    run_twice_and_close(world, guards)
    seen = {m.call_id: m.content for m in world.state.view if isinstance(m, ToolResult)}
    assert not seen.keys() & world.steps.keys()
    for id, program in world.steps.items():
        if world.starts[id] and world.is_action(id):
            assert seen[program].startswith("Whole") or f"send(number={id[1:]})" in seen[program]
