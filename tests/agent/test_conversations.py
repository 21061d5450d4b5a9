import gc

import pytest
from scripted import Raw, call, calls

from toolhand import Conflict, LimitError, ModelError, UsageError


def add(a: int, b: int) -> int:
    return a + b


def said(request):
    return [(m["role"], m["content"]) for m in request["messages"]]


def test_a_conversation_remembers_and_the_agent_does_not(server, go):
    server.script(call("add", a=1, b=2), "3", "Yes.", "Who?")
    agent = server.agent([add])
    chat = agent.conversation()
    go(chat, "1 + 2?")
    second = go(chat, "Sure?")
    go(agent, "Sure?")
    assert said(server.requests[2]) == [
        ("user", "1 + 2?"),
        ("assistant", None),
        ("tool", "3"),
        ("assistant", "3"),
        ("user", "Sure?"),
    ]
    assert said(server.requests[3]) == [("user", "Sure?")]
    assert (second.sources, second.output, second.usage.requests) == ([], None, 1)
    assert [m.role for m in chat.messages] == ["user", "assistant", "tool", "assistant", "user", "assistant"]


def test_reset_forgets_everything(server):
    server.always = "Hello."
    chat = server.agent().conversation(messages=[{"role": "user", "content": "Earlier"}])
    chat.run("One")
    chat.reset()
    assert chat.messages == []
    chat.run("Two")
    assert said(server.requests[-1]) == [("user", "Two")]


def test_an_id_finds_its_conversation_again(server):
    server.always = "Hello."
    agent = server.agent()
    agent.conversation("ada").run("One")
    unnamed = agent.conversation()
    unnamed.run("Two")
    id = unnamed.id
    del unnamed
    gc.collect()
    assert [agent.conversation(i).messages[0].content for i in ("ada", id)] == ["One", "Two"]
    with pytest.raises(UsageError, match="exists already"):
        agent.conversation("ada", messages=[{"role": "user", "content": "Other"}])


def test_a_conversation_can_start_from_anothers_messages(server):
    server.script(call("add", a=1, b=2), "3", "A", "B")
    agent = server.agent([add])
    first = agent.conversation()
    first.run("1 + 2?")
    second = agent.conversation(messages=first.messages)
    second.run("Next")
    first.run("Next")
    assert server.requests[-1] == server.requests[-2]


def written(id):
    return {"id": id, "type": "function", "function": {"name": "add", "arguments": '{"a": 1, "b": 2}'}}


def test_a_conversation_can_start_from_chat_completions_dicts(server):
    history = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Twice 1 + 2?"}]},
        {"role": "assistant", "content": None, "tool_calls": [written("a"), written("b")]},
        {"role": "tool", "tool_call_id": "b", "content": "3"},
        {"role": "assistant", "tool_calls": [written("a")]},
        {"role": "tool", "tool_call_id": "a", "content": "4"},
    ]
    server.script("Hello.")
    server.agent([add], system_prompt="Be kind.").conversation(messages=history).run("Go")
    assert said(server.requests[0])[:2] == [("system", "Be kind.\n\nBe brief."), ("user", "Twice 1 + 2?")]
    missing, *found = server.results()
    assert "may or may not have run" in missing
    assert found == ["3", "4"]


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ({"role": "tool", "tool_call_id": "x", "content": "3"}, "result of a call 'x'"),
        ({"role": "robot", "content": "Hi"}, "role 'robot'"),
        ({"content": "Hi"}, "lacks 'role'"),
        ("Hi", "not a Chat Completions message"),
    ],
)
def test_a_bad_starting_history_is_refused_with_its_place(server, message, words):
    with pytest.raises(UsageError, match=rf"messages\[1\].*{words}"):
        server.agent().conversation(messages=[{"role": "user", "content": "Hi"}, message])


def test_a_prompt_that_came_to_nothing_leaves_the_history(server, go):
    server.script("Hello.", Raw({"error": {"message": "prompt is too long"}}, 400), "Fine.")
    chat = server.agent().conversation()
    go(chat, "One")
    with pytest.raises(ModelError, match="prompt is too long"):
        go(chat, "Huge")
    assert go(chat, "Small").text == "Fine."
    assert said(server.requests[-1]) == [("user", "One"), ("assistant", "Hello."), ("user", "Small")]


def test_calls_that_ran_before_a_failure_stay_in_the_history(server, go):
    one = call("add", a=1, b=2)
    server.script(one, calls(one, one), "Fine.")
    chat = server.agent([add], max_calls=2).conversation()
    with pytest.raises(LimitError):
        go(chat, "One")
    assert go(chat, "Two").text == "Fine."
    assert server.results() == ["3", *["Not run: the run reached its limit."] * 2]


def test_a_listener_that_raises_fails_the_run_but_not_the_conversation(server, go):
    def listen(event):
        if type(event).__name__ == "CallStarted":
            raise KeyError("oops")

    server.script(call("add", a=1, b=2), "Fine.")
    chat = server.agent([add], on_event=listen).conversation()
    with pytest.raises(KeyError, match="oops"):
        go(chat, "One")
    assert go(chat, "Two").text == "Fine."


def test_a_conversation_takes_one_run_at_a_time(server):
    server.always = "Hello there."
    chat = server.agent().conversation()
    with chat.stream("One") as stream:
        next(stream)
        with pytest.raises(Conflict):
            chat.run("Two")
        with pytest.raises(Conflict):
            chat.reset()
    assert chat.run("Three").text == "Hello there."
