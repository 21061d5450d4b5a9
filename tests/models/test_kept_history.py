"""What was encoded before an edit of the history is kept, and the request is still the one that a fresh start gives."""

import pytest
from scripted import Raw, call, calls

from toolhand import ModelError


def add(a: int, b: int) -> int:
    return a + b


def check_against_a_fresh_start(server, agent, chat):
    server.script("Yes.", "Yes.")
    fresh = agent.conversation(messages=chat.messages)
    chat.run("Sure?")
    fresh.run("Sure?")
    assert server.requests[-2] == server.requests[-1]
    assert "wrong" not in str(server.requests[-2])


def refuse(server, chat):
    server.script(Raw({"error": {"message": "No."}}, 400))
    with pytest.raises(ModelError):
        chat.run("The wrong prompt")


def test_healed_calls_and_refused_prompts_leave_no_trace(vendor):
    agent = vendor.agent([add])
    chat = agent.conversation()
    refuse(vendor, chat)
    for number in range(3):
        vendor.script(
            calls(call("add", a="wrong", b=1), call("add", a=1, b="wrong")), call("add", a=number, b=1), "Done."
        )
        chat.run(f"{number} + 1?")
        if number == 1:
            refuse(vendor, chat)
        check_against_a_fresh_start(vendor, agent, chat)


def test_nor_do_they_under_react_where_neighbouring_prompts_are_joined(server):
    agent = server.agent([add], protocol="react")
    chat = agent.conversation(messages=[{"role": "user", "content": "Never answered"}])
    refuse(server, chat)
    for number in range(3):
        tries = [f'Action: add\nAction Input: {{"a": {a}, "b": 1}}' for a in ('"wrong"', number)]
        server.script(*tries, "Final Answer: Done.")
        chat.run(f"{number} + 1?")
        refuse(server, chat)
        check_against_a_fresh_start(server, agent, chat)
