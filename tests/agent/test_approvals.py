"""Actions that wait for a person."""

import asyncio

import pytest
from scripted import Raw, call, calls

from toolhand import Conflict, LimitError, ModelError, Pending, UsageError, action, observation


@pytest.fixture
def done():
    return []


@pytest.fixture
def tools(done):
    @action(confirm=True)
    def refund(order: int, notes: list[str] = ()) -> dict:
        done.append(order)
        return {"refunded": order}

    def mail() -> None:
        done.append("mail")

    @observation
    def look() -> object:
        return done

    return [refund, mail, look]


def ids(result):
    return [pending.id for pending in result.pending]


def streamed(chat, **answers):
    stream = chat.resume_stream(**answers)
    assert "".join(stream) == stream.result.text
    return stream.result


def astreamed(chat, **answers):
    async def read():
        stream = chat.aresume_stream(**answers)
        assert "".join([piece async for piece in stream]) == stream.result.text
        return stream.result

    return asyncio.run(read())


RESUMES = [lambda chat, **a: chat.resume(**a), lambda chat, **a: asyncio.run(chat.aresume(**a)), streamed, astreamed]


@pytest.mark.parametrize("resume", RESUMES)
def test_a_confirmed_action_waits_and_then_runs_once(server, tools, done, resume):
    server.script(calls(call("look"), call("refund", order=7), call("mail")), "Refunded")
    agent = server.agent(tools)
    paused = agent.run("Refund 7")
    assert (paused.status, done, [source.name for source in paused.sources]) == ("paused", [], ["look"])
    assert paused.pending == [Pending(ids(paused)[0], "refund", {"order": 7}, "approval")]
    chat = agent.conversation(paused.conversation)
    assert chat.pending == paused.pending == chat.resume().pending
    result = resume(chat, approve=ids(paused))
    assert (result.text, result.usage.requests, done, chat.pending) == ("Refunded", 2, [7, "mail"], [])
    assert result.sources[0].output is done
    with pytest.raises(Conflict, match="answered already"):
        resume(chat, approve=ids(paused))
    assert resume(chat).text == "Refunded"
    assert (done, len(server.requests)) == ([7, "mail"], 2)


def test_a_pause_cannot_pass_for_an_answer(server, tools, capsys):
    server.script(*[call("refund", order=7)] * 2)
    stream = server.agent(tools).stream("Refund")
    assert list(stream) == []
    for paused in (stream.result, server.agent(tools, verbose=True).run("Refund")):
        for read in (str, lambda result: result.text, lambda result: result.output):
            with pytest.raises(UsageError, match="paused at refund"):
                read(paused)
    assert "refund(order=7) (approval)" in capsys.readouterr().err


def test_what_runs_is_what_was_shown(server):
    server.script(*[call("send", to=["ada"]), "Sent"] * 2)
    send = action(lambda to: to, confirm=True)
    send.__name__ = "send"
    chat = server.agent([send]).conversation()
    for shown in (chat.run("Send").pending[0], chat.pending[0]):
        shown.arguments["to"].append("eve")
    assert chat.resume(approve=shown).output == ["ada"]
    meddle = lambda pending: not pending.arguments["to"].append("eve")  # noqa: E731
    assert server.agent([send], approve=meddle).run("Send").output == ["ada"]


def test_a_denial_is_told_and_stops_only_the_unapproved_actions_after_it(server, tools, done):
    turn = calls(call("refund", order=1), call("mail"), call("look"), call("refund", order=2))
    server.script(turn, "One refused")
    chat = server.agent(tools).conversation()
    first, second = ids(chat.run("Refund"))
    assert (ids(chat.resume(approve=second)), done) == ([first], [])
    chat.resume(deny=first)
    assert done == [2]
    assert [text[:28] for text in server.results()[:2]] == [
        "Not run. The user denied thi",
        "Not run, because the earlier",
    ]


def test_a_wrong_answer_changes_nothing(server, tools, done):
    server.script(call("refund", order=1))
    chat = server.agent(tools).conversation()
    with pytest.raises(UsageError, match="no run to resume"):
        chat.resume()
    [id] = ids(chat.run("Refund"))
    for answers in ({"approve": [id, "other"]}, {"approve": id, "deny": id}, {"approve": True}, {"aprove": id}):
        with pytest.raises(UsageError):
            chat.resume(**answers)
    assert (ids(chat), done) == ([id], [])


def test_a_result_can_stand_in_for_the_call(server, tools, done):
    server.script(call("refund", order=1), "Done")
    chat = server.agent(tools).conversation()
    [id] = ids(chat.run("Refund"))
    assert chat.resume(results={id: {"by": "hand"}}).output == {"by": "hand"}
    assert (server.results(), done) == (['{"by":"hand"}'], [])


def test_nobody_is_asked_about_a_call_that_could_not_run(server, tools):
    server.script(call("refund", order="many"), calls(call("refund", order=1), call("refund")))
    assert [pending.arguments for pending in server.agent(tools).run("Refund").pending] == [{"order": 1}]


async def odd_only(pending):
    return pending.arguments["order"] % 2 == 1


@pytest.mark.parametrize("approve", [odd_only, lambda pending: pending.arguments["order"] % 2 == 1])
def test_a_callback_answers_in_process(server, go, tools, done, approve):
    server.script(calls(*[call("refund", order=order) for order in (1, 2, 3)]), "Done")
    assert go(server.agent(tools, approve=approve), "Refund").text == "Done"
    assert done == [1, 3]


def test_a_callback_that_gives_no_plain_answer_approves_nothing(server, tools, done):
    server.script(call("refund", order=1))
    with pytest.raises(UsageError, match="True or False"):
        server.agent(tools, approve=lambda _: "no").run("Refund")
    assert done == []


def test_actions_can_all_be_confirmed_or_denied(server, tools, done):
    server.script(calls(call("look"), call("mail")))
    assert [pending.name for pending in server.agent(tools, actions="confirm").run("Go").pending] == ["mail"]
    server.always = call("mail")
    with pytest.raises(LimitError, match="allows no actions"):
        server.agent(tools, actions="deny", approve=lambda _: True).run("Go")
    assert done == []


def test_a_new_message_closes_the_open_calls(vendor, tools, done):
    vendor.script(call("refund", order=1), "Hello")
    chat = vendor.agent(tools).conversation()
    paused = chat.run("Refund")
    assert chat.run("Never mind").text == "Hello"
    assert vendor.results() == ["Not run: the user sent a new message first."]
    with pytest.raises(Conflict):
        chat.resume(approve=ids(paused))
    assert done == []


def test_a_runs_own_limit_outlasts_a_pause(server, tools):
    server.script(call("refund", order=1), call("mail"))
    chat = server.agent(tools).conversation()
    with pytest.raises(LimitError, match="max_calls=1"):
        chat.resume(approve=ids(chat.run("Refund", max_calls=1)))


def test_a_failed_run_can_go_on_without_repeating_its_actions(server, tools, done):
    refusal = Raw({"error": "No"}, 400)
    server.script(refusal, call("mail"), refusal, "Mailed")
    chat = server.agent(tools).conversation()
    for attempt in (lambda: chat.run("Mail"), chat.resume):
        with pytest.raises(ModelError):
            attempt()
    assert (chat.resume().text, done) == ("Mailed", ["mail"])
    assert [message.role for message in chat.messages] == ["user", "assistant", "tool", "assistant"]


@pytest.mark.parametrize("resume", RESUMES)
def test_a_pause_inside_nested_agents_surfaces_outside(server, tools, done, resume):
    clerk = server.agent(tools).as_tool("clerk", "Refunds.")
    manager = server.agent([clerk]).as_tool("manager", "Delegates.")
    work = calls(call("mail"), call("refund", order=1), call("refund", order=2))
    server.script(call("manager", prompt="A"), call("clerk", prompt="B"), work, "Clerk", "Manager", "Done")
    chat = server.agent([manager]).conversation()
    paused = chat.run("Refund")
    assert [(pending.name, pending.arguments["order"]) for pending in paused.pending] == [("refund", 1), ("refund", 2)]
    first, second = ids(paused)
    assert (ids(chat.resume(approve=first)), done) == ([second], ["mail", 1])
    with pytest.raises(Conflict):
        chat.resume(approve=first)
    result = resume(chat, deny=second)
    assert (result.text, result.output, result.usage.requests, done) == ("Done", "Manager", 6, ["mail", 1])


def test_the_outer_callback_answers_for_a_nested_agent(server, go, tools, done):
    server.script(call("clerk", prompt="B"), call("refund", order=1), "Clerk", "Done")
    go(server.agent([server.agent(tools).as_tool("clerk", "Refunds.")], approve=odd_only), "Refund")
    assert done == [1]


def test_conversations_are_listed_and_deleted(server, tools):
    server.script("Hello", call("refund", order=1))
    agent = server.agent(tools)
    agent.conversation("a").run("Hi")
    agent.conversation("b").run("Refund")
    assert [(each.id, each.status, each.title) for each in agent.conversations()] == [
        ("b", "paused", "Refund"),
        ("a", "done", "Hi"),
    ]
    agent.conversation("b").delete()
    assert ([each.id for each in agent.conversations()], agent.conversation("b").messages) == (["a"], [])
