"""What every store must do, memory included."""

import asyncio
import threading
from contextlib import ExitStack

import pytest
from formats.anthropic import AnthropicFormat
from scripted import Raw, Say, call, calls
from stores.processes import Watched

from toolhand import Conflict, Image, ModelError, StoreError, UsageError, action, current_call, observation
from toolhand.stores import Summary, open_store

PNG = Image(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))


@pytest.fixture
def done():
    return []


@pytest.fixture
def refund(done):
    @action(confirm=True)
    def refund(order: int, note: str = "", share: float = 1) -> dict:
        done.append(order)
        return {"refunded": order}

    return refund


@observation
def photo() -> Image:
    return PNG


def test_a_conversation_goes_on_elsewhere_with_the_very_same_requests(agents, vendor, refund):
    if vendor.format.name == "anthropic":
        vendor.format = AnthropicFormat(thinking=True)
    sent, storeless = [], vendor.agent([photo, refund])
    for start in agents, lambda *_: storeless:
        vendor.script(Say("Looking", call("photo").calls), call("refund", order=7), "Refunded", "Welcome")
        paused = start(vendor, [photo, refund]).conversation("c").run(["Refund this", PNG])
        result = start(vendor, [photo, refund]).conversation("c").resume(approve=paused.pending)
        assert (result.text, result.output, result.usage.requests) == ("Refunded", {"refunded": 7}, 3)
        assert "".join(start(vendor, [photo, refund]).conversation("c").stream("Thanks")) == "Welcome"
        sent.append(vendor.requests[-4:])
    assert sent[0] == sent[1]


@pytest.mark.parametrize(
    "arguments",
    [
        f'{{"order": {10**40}}}',
        f'{{"order": {-(2**63) - 1}, "share": 0.1}}',
        '{"order": 1, "note": "half \\ud83d, nul \\u0000, whole \\ud83d\\ude00"}',
        '{"order": 1, "share": 1e999}',
        '{"order": 1, "share": -Infinity}',
        "{'order': 1, 'note': 'python'}",
    ],
)
def test_what_was_shown_is_what_another_agent_shows_and_runs(agents, server, refund, arguments):
    server.script(Say(calls=[("refund", arguments)]), "Done")
    first = agents(server, [refund]).conversation("c")
    paused = first.run("Refund")
    shown, messages = paused.pending, first.messages
    chat = agents(server, [refund]).conversation("c")
    assert (chat.pending, chat.messages) == (shown, messages)
    assert [s.arguments for s in chat.resume(approve=shown).sources if not s.error] == [p.arguments for p in shown]


def test_any_text_is_kept_as_the_model_got_it(agents, server):
    prompt, id = "nul \0, half \udc80, whole \U0001f600, '; --", "ü/../'%_\\ \U0001f600"
    server.script("Yes")
    agents(server).conversation(id).run([prompt, PNG])
    [user, _] = agents(server).conversation(id).messages
    assert (user.content, user.images) == (prompt.replace("\udc80", "\ufffd"), (PNG,))
    assert [(each.id, each.title[:3]) for each in agents(server).conversations()] == [(id, "nul")]


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize("value", [None, "", "x" * 60_000, 10**40, 0.1, {"a": [[1, None, True]] * 200}], ids=range(6))
def test_a_json_result_comes_back_as_it_was(agents, server, value):
    def get():
        return value

    server.script(call("get"), "Got")
    id = agents(server, [get]).conversation("c").run("Get").conversation or "c"
    assert agents(server, [get]).conversation(id).resume().output == value
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    "value",
    [object(), {1: 2}, (1, 2), [float("nan")], b"bytes", [10**5000], nested(700), ["\udc80"]],
    ids=range(8),
)
def test_another_result_is_kept_as_what_the_model_saw(database, server, value):
    def get():
        return value

    server.script(call("get"), "Got")
    with server.agent([get], store=database) as one, server.agent([get], store=database) as other:
        result = one.run("Get")
        assert result.output is value
        assert other.conversation(result.conversation).resume().output == server.results()[0]


def test_a_react_run_pauses_and_goes_on(agents, server, refund, done):
    server.script('Thought: I must.\nAction: refund\nAction Input: {"order": 7}', "Final Answer: Refunded")
    paused = agents(server, [refund], protocol="react").run("Refund")
    chat = agents(server, [refund], protocol="react").conversation(paused.conversation)
    assert (chat.resume(approve=paused.pending).text, done) == ("Refunded", [7])
    assert "Thought: I must." in str(server.requests[-1])


def test_a_healed_history_stays_healed_and_a_starting_one_stays_first(agents, server):
    history = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi"}]
    agents(server, [photo]).conversation("c", messages=[*history, {"role": "assistant", "content": "Hello"}])
    server.script(call("nothing"), call("photo"), "Nice")
    first = agents(server, [photo]).conversation("c")
    first.run("Look")
    messages = agents(server, [photo]).conversation("c").messages
    assert messages == first.messages
    assert [m.role for m in messages] == ["system", "user", "assistant", "user", "assistant", "tool", "assistant"]
    with pytest.raises(UsageError, match="exists already"):
        agents(server).conversation("c", messages=history)


def test_a_reset_is_seen_by_another_agent_and_no_key_is_used_again(agents, server):
    keys = []

    def note():
        keys.append(current_call().key)

    one, other = agents(server, [note]).conversation("c"), agents(server, [note]).conversation("c")
    server.script(call("note"), "Old", call("note"), "New", "More")
    one.run("First")
    other.reset()
    other.run("Second")
    one.run("Third")
    assert [m.content for m in other.messages if m.role == "user"] == ["Second", "Third"]
    assert len(set(keys)) == 2
    other.delete()
    assert (one.messages, agents(server).conversations()) == ([], [])


def test_the_list_has_the_latest_first_with_how_each_stands(agents, server, refund):
    server.script("Hi", call("refund", order=1), Raw({"error": {"message": "No"}}, 400))
    agent = agents(server, [refund])
    agent.conversation("a").run("One")
    agent.conversation("b").run("Two")
    with pytest.raises(ModelError):
        agent.conversation("c").run("Three")
    agent.conversation("unused")
    listed = [(each.id, each.status, each.title) for each in agents(server).conversations()]
    assert listed == [("c", "failed", "Three"), ("b", "paused", "Two"), ("a", "done", "One")]
    assert [each.id for each in agent.conversations(1)] == ["c"]


def test_wrong_answers_change_nothing(agents, server, refund, done):
    server.script(call("refund", order=7), "Refunded")
    paused = agents(server, [refund]).conversation("c").run("Refund")
    with pytest.raises(UsageError, match="no run to resume"):
        agents(server, [refund]).conversation("typo").resume(approve=paused.pending)
    with pytest.raises(UsageError, match="No call 'typo'"):
        agents(server, [refund]).conversation("c").resume(approve=[*paused.pending, "typo"])
    assert [each.id for each in agents(server).conversations()] == ["c"]
    agents(server, [refund]).conversation("c").resume(approve=paused.pending)
    with pytest.raises(Conflict, match="answered already"):
        agents(server, [refund]).conversation("c").resume(approve=paused.pending)
    assert done == [7]


def test_a_running_conversation_can_be_read_but_not_taken(agents, server):
    def meddle():
        other = agents(server).conversation("c")
        for attempt in other.resume, other.delete, lambda: other.run("Me too"):
            with pytest.raises(Conflict):
                attempt()
        return [other.pending, other.messages[0].content]

    server.script(call("meddle"), "Done")
    assert agents(server, [meddle]).conversation("c").run("Go").output == [[], "Go"]


def test_a_nested_pause_is_answered_elsewhere_and_is_not_listed(agents, server, refund, done):
    def start():
        return agents(server, [server.agent([refund]).as_tool("clerk", "Refunds")])

    server.script(call("clerk", prompt="Refund 7"), call("refund", order=7), "Inner", "Outer")
    paused = start().conversation("c").run("Go")
    result = start().conversation("c").resume(approve=paused.pending)
    assert (result.text, result.output, result.usage.requests, done) == ("Outer", "Inner", 4, [7])
    assert [each.id for each in start().conversations()] == ["c"]


def test_nested_conversations_are_deleted_with_their_root(database, server):
    keys = []

    def note():
        keys.append(current_call().key)

    middle = server.agent([server.agent([note]).as_tool("inner", "Inner")])
    server.script(call("middle", prompt="a"), call("inner", prompt="b"), call("note"), "1", "2", "3")
    with server.agent([middle.as_tool("middle", "Middle")], store=database) as agent:
        agent.conversation("c").run("Go")
        inner = [agent.conversation(keys[0].rsplit("-", depth)[0]) for depth in (1, 2)]
        assert [chat.messages[0].content for chat in inner] == ["b", "a"]
        agent.conversation("c").delete()
        assert [chat.messages for chat in inner] == [[], []]


def test_a_nested_run_that_cannot_be_written_goes_on_later_and_not_from_its_start(database, server, done):
    def hook(when, types):
        if when == "before" and done and "assistant" in types and not faults:
            faults.append(types)
            raise StoreError("The database is away.")

    def mail():
        done.append("mail")

    faults, clerk = [], server.agent([mail]).as_tool("clerk", "Mails")
    server.script(call("clerk", prompt="Mail"), call("mail"), "Inner", "Inner", "Outer")
    with server.agent([clerk], store=Watched(database, hook)) as agent:
        with pytest.raises(StoreError, match="away"):
            agent.conversation("c").run("Go")
        result = agent.conversation("c").resume()
    assert (result.text, result.output, done) == ("Outer", "Inner", ["mail"])


def test_changed_tools_are_named_and_an_open_call_to_one_does_not_run(database, server, refund, done):
    def changed(order: str):
        done.append(order)

    changed.__name__ = "refund"
    server.script(call("refund", order=7), "Refunded")
    with server.agent([refund, photo], store=database) as agent:
        paused = agent.conversation("c").run("Refund")
    for tools, words in ([changed, photo], "refund has changed"), ([photo], "refund is gone"):
        with server.agent(tools, store=database) as agent, pytest.raises(UsageError, match=words):
            agent.conversation("c").resume(approve=paused.pending)
    with server.agent([refund], store=database) as agent, pytest.warns(UserWarning, match="photo is gone"):
        agent.conversation("c").resume(approve=paused.pending)
    assert done == [7]


@pytest.mark.parametrize("how", ["cancel", "interrupt"])
def test_a_run_that_is_stopped_during_any_commit_leaves_the_truth(database, server, how):
    def pay(to: str):
        paid.append(to)

    def hook(when, types):
        steps.append(when)
        if len(steps) == stop_at and how == "interrupt":
            raise KeyboardInterrupt
        if len(steps) == stop_at:
            cancelled = threading.Event()
            task.get_loop().call_soon_threadsafe(lambda: (task.cancel(), cancelled.set()))
            assert cancelled.wait(30)

    async def cancellable(chat):
        nonlocal task
        task = asyncio.current_task()
        await chat.arun("Pay")

    server.always = lambda r: "Paid" if len(r["messages"]) > 1 else calls(call("pay", to="a"), call("pay", to="b"))
    with server.agent([pay], store=Watched(database, hook)) as agent, server.agent([pay], store=database) as other:
        for stop_at in range(1, 13):
            steps, paid, task, chat = [], [], None, agent.conversation(str(stop_at))
            with pytest.raises(KeyboardInterrupt if how == "interrupt" else asyncio.CancelledError):
                chat.run("Pay") if how == "interrupt" else asyncio.run(cancellable(chat))
            seen = other.conversation(str(stop_at))
            assert (seen.pending, seen.messages) == ([], chat.messages)
            assert [m.status for m in seen.messages if m.role == "tool" and m.status != "skipped"] == ["ok"] * len(paid)
            assert seen.resume().text == "Paid"
            assert len(set(paid)) == len(paid)


def test_a_reply_shares_the_commit_that_follows_at_once_and_is_on_disk_before_any_tool_runs(database, server):
    def pay():
        steps.append("pay")
        return "Paid"

    @observation
    def look():
        steps.append("look")
        return "Seen"

    steps = []
    server.script(call("pay"), call("look"), "Done")
    store = Watched(database, lambda when, types: when == "after" and steps.append(types))
    with server.agent([pay, look], store=store) as agent:
        agent.run("Go")
    assert steps == [
        ["user", "terms"],
        *(["assistant", "started"], "pay", ["tool"]),
        *(["assistant"], "look", ["started", "tool"]),
        ["assistant", "ended"],
    ]


@pytest.mark.parametrize(("first", "second"), [("confirm", "run"), ("run", "confirm")])
def test_a_run_goes_on_under_the_stricter_of_its_own_and_the_agents_actions(database, server, refund, first, second):
    def mail():
        mailed.append(1)

    mailed = []
    server.script(call("refund", order=1), call("mail"), call("mail"), "Mailed")
    with ExitStack() as stack:
        one, other, third = (
            stack.enter_context(server.agent([refund, mail], store=database, actions=actions)).conversation("c")
            for actions in (first, second, "run")
        )
        paused = other.resume(approve=one.run("Refund").pending)
        assert ([each.name for each in paused.pending], mailed) == (["mail"], [])
        assert (third.resume(deny=paused.pending).status, mailed) == ("paused", [])
        server.replies.appendleft(call("mail"))
        assert (third.run("Mail").text, mailed) == ("Mailed", [1])


def test_a_second_writer_of_the_same_rows_is_refused(database):
    store, summary = open_store(database), Summary("c", "open", "", 0)
    claim = store.claim("c")
    claim.append("n", 0, [b"{}", b"[]"], summary)
    with pytest.raises(StoreError):
        claim.append("n", 1, [b"1", b"2"], summary)
    claim.release()
    with pytest.raises(StoreError):
        claim.append("n", 2, [b"1"], summary)
    assert [store.read("c", nonce, 1) for nonce in "nm"] == [("n", [b"[]"]), ("n", [b"{}", b"[]"])]
    store.close()
