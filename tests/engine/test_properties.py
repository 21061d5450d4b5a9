"""The engine, driven by a random model, random tools and random interruptions."""

from hypothesis import given, settings
from hypothesis import strategies as st
from worlds import PACES, Troubled, World, check_pairing, run_twice_and_close

from toolhand.engine.decide import Rules
from toolhand.engine.state import State, apply
from toolhand.messages import Assistant, ToolResult


@settings(max_examples=400)
@given(st.data(), st.integers(0, 12), st.integers(1, 4))
def test_each_call_gets_one_result_and_no_action_runs_twice_or_out_of_order(data, max_calls, max_attempts):
    world = World(data.draw)
    for _ in range(3):
        world.run(Rules(PACES, max_calls, max_attempts))
        check_pairing(world.state.view)
    assert world.calls.keys() == world.results.keys()
    assert set(world.starts.values()) <= {1}

    seen = {m.call_id for m in world.state.view if isinstance(m, ToolResult)}
    assert {id for id in world.starts if PACES[world.calls[id].name] == "action"} <= seen

    for index, message in enumerate(world.state.view):  # signed reasoning is kept only behind unchanged history
        if isinstance(message, Assistant) and message.native and message.native.binding is not None:
            assert message.native.payload == world.state.view[:index]

    replayed = State()
    for entry in world.journal:
        apply(replayed, entry)
    assert replayed.view == world.state.view


@settings(max_examples=300)
@given(st.data(), st.dictionaries(st.sampled_from(["write", "send"]), st.sampled_from(["confirm", "confirm", "deny"])))
def test_through_approvals_denials_and_crashes_no_action_runs_without_leave(data, guards):
    world = Troubled(data.draw)
    run_twice_and_close(world, guards)
    for id, result in world.results.items():
        if world.closed.get(id) == "result":
            assert (result.status, result.content) == ("ok", "given")
        elif world.starts[id] and PACES[result.name] == "action":
            assert result.status not in ("skipped", "denied", "rejected"), "the model is never told that it did not run"
