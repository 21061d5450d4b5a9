"""Many tools, full windows and budgets."""

import json

import pytest
from scripted import Raw, Say, call, calls
from windowed import tool_names, windowed

from toolhand import Agent, Function, LimitError, ModelError, observation
from toolhand.events import ViewCompacted

VERBS = ["count", "paint", "weigh", "ship", "price", "repair", "rent", "wash", "insure", "label"]
NOUNS = [
    f"{a}{b}" for a in ("sun", "moon", "star", "rain", "wind") for b in ("hat", "boot", "coat", "lamp", "desk", "sofa")
]


def catalogue():
    def work(amount: int = 1) -> int:
        return amount

    return [Function(work, name=f"{v}_{n}", description=f"{v.title()} a {n}.") for v in VERBS for n in NOUNS]


def test_many_tools_bring_the_best_matches_and_a_search(vendor):
    replies = iter(
        [call("search_tools", query='washing "moonsofas" OR'), call("ship_rainhat", amount=3), "Done", "Again"]
    )
    windowed(vendor, lambda _: next(replies))
    chat = vendor.agent(catalogue()).conversation()
    assert chat.run("Please get my starlamp repaired").output == 3
    chat.run("Once more")
    first, second, third, fourth = map(tool_names, vendor.requests)
    assert (first[0], first[-1], len(first)) == ("repair_starlamp", "search_tools", 11)
    assert ("wash_moonsofa" in second, "ship_rainhat" in second, "ship_rainhat" in third) == (True, False, True)
    assert {"ship_rainhat", "repair_starlamp"} <= set(fourth)


def test_tools_are_searched_only_past_the_limit_or_in_a_window_that_they_crowd(server):
    server.always = "Hi"
    Agent(server.model(), catalogue()[:128]).run("Count a sunhat")
    Agent(server.model(context_window=2000), catalogue()[:40]).run("Count a sunhat")
    assert [len(tool_names(request)) for request in server.requests] == [128, 11]


@pytest.mark.parametrize("known", [True, False])
def test_five_hundred_calls_fit_a_window_of_8000_tokens(vendor, known):
    done, events = [], []

    def step(number: int) -> str:
        done.append(number)
        return f"Step {number} went well. " * 20

    vendor.format.check = lambda request, check=vendor.format.check: len(done) % 25 or check(request)
    refusals = windowed(vendor, lambda _: call("step", number=len(done)) if len(done) < 500 else "Done", 8000)
    model = vendor.model(context_window=8000 if known else None)
    result = Agent(model, [step], system_prompt="Keep going.", max_calls=500, on_event=events.append).run(
        "Do the 500 steps"
    )
    assert (result.text, done, len(result.sources)) == ("Done", list(range(500)), 500)
    assert len(refusals) == 0 if known else 0 < len(refusals) < 6
    assert result.usage.requests == len(vendor.requests) < 560
    assert all(event.after < event.before for event in events if isinstance(event, ViewCompacted))
    last = json.dumps(vendor.requests[-1])
    assert ("Keep going." in last, "Do the 500 steps" in last, "SUMMARY" in last) == (True, True, True)
    assert all(f"number={number}" in last or f"Step {number} " in last for number in range(500))


def test_old_results_become_handles_before_anything_is_summarised(server):
    @observation
    def chapter(number: int) -> str:
        return f"Chapter {number}. {'Words. ' * 400}The end of {number}."

    replies = iter(
        [
            *[call("chapter", number=n) for n in range(6)],
            call("read_value", handle="handle://1", search="the end"),
            "Done",
        ]
    )
    assert windowed(server, lambda _: next(replies), 4000) == []
    Agent(server.model(context_window=4000), [chapter]).run("Read")
    results = server.results()
    assert (len(results), "handle://1" in results[0], results[-1].endswith("The end of 0.")) == (7, True, True)


def test_a_long_chat_is_summarised_and_a_store_gives_the_same_view(server, go, tmp_path):
    windowed(server, lambda _: "Indeed. " * 50, 2000)
    agent = Agent(server.model(context_window=2000), store=tmp_path / "agent.db")
    chat = agent.conversation("a")
    for number in range(30):
        go(chat, f"Message {number}. " * 20)
    assert "SUMMARY" in chat.messages[1].content
    assert [message.role for message in chat.messages] == ["user", "assistant"] * (len(chat.messages) // 2)
    assert server.agent(store=tmp_path / "agent.db").conversation("a").messages == chat.messages
    assert b"Message 0." in b"".join(path.read_bytes() for path in tmp_path.glob("agent.db*") if path.is_file())


def test_a_run_goes_on_when_the_model_gives_no_summary(server):
    server.always = lambda request: Raw({"error": "No"}, 400) if "Summarise this" in str(request) else "Indeed. " * 50
    chat = Agent(server.model(context_window=2000)).conversation()
    for number in range(10):
        chat.run(f"Message {number}. " * 20)
    assert "Message 0." in chat.messages[1].content


@pytest.mark.parametrize("window", [None, 2000])
def test_a_message_larger_than_the_window_is_an_error_that_costs_no_history(server, window):
    windowed(server, lambda _: "Indeed. " * 50, 2000)
    chat = Agent(server.model(context_window=window)).conversation()
    for _ in range(4):
        chat.run("Hello. " * 50)
    before = chat.messages
    with pytest.raises(ModelError, match="too large for the model's window") as caught:
        chat.run("Long. " * 9000)
    assert (caught.value.kind, chat.messages) == ("context", before)
    assert chat.run("Short").text


def test_actions_too_many_for_the_window_are_listed_behind_a_handle(server):
    done = []

    def mail(to: str) -> None:
        done.append(to)

    def reply(_):
        if len(done) < 150:
            return call("mail", to=f"person-{len(done)}@example.com")
        return (
            "Done"
            if "person-0@" in server.results()[-1]
            else call("read_value", handle="handle://0", search="person-0@")
        )

    assert windowed(server, reply, 2500) == []
    assert Agent(server.model(context_window=2500), [mail], max_calls=160).run("Mail them").text == "Done"


def test_a_run_stops_at_its_token_budget(server, go):
    seen = []
    server.always = lambda _: call("append", object=len(seen))
    chat = server.agent([seen.append], max_tokens=40).conversation()
    with pytest.raises(LimitError, match="45 tokens, and max_tokens=40") as caught:
        go(chat, "Go")
    assert (seen, len(caught.value.result.sources)) == ([0, 1], 2)
    server.always = Say("An answer is still given")
    assert go(chat, "Stop", max_tokens=1).text


def test_a_model_that_repeats_a_call_is_told_so(server):
    same, other = call("len", obj="ab"), call("len", obj="cd")
    server.script(calls(*[call("len", obj="x")] * 3), same, same, same, other, "Done")
    assert [source.content for source in server.agent([len]).run("Go").sources] == list("1112222")
    assert ["same call 3 times" in text for text in server.results()] == [False] * 5 + [True, False]
