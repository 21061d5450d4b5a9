"""Windows that fill in awkward ways, and the ways in which servers say so."""

import json
import re

import pytest
from formats.anthropic import AnthropicFormat
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scripted import Raw, Say, Server, call, calls
from windowed import windowed

from toolhand import Agent, Function, Image, LimitError, ModelError, action, observation

CHAT = [{"role": role, "content": f"Message {n}. " * 40} for n, role in enumerate(["user", "assistant"] * 20)]


def refusal(words, status=400):
    return Raw({"error": {"message": words}}, status)


@pytest.mark.parametrize(
    "fault",
    [
        refusal("Your input exceeds the context window of this model."),
        refusal("input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000"),
        refusal("Input is too long for requested model."),
        refusal("This model's maximum prompt length is 131072 but the request contains 140000 tokens."),
        refusal("prompt token count of 70000 exceeds the limit of 64000"),
        refusal("The number of tokens to keep from the initial prompt is greater than the context length"),
        refusal("The input (9000 tokens) is longer than the model's context length (8192 tokens)."),
        refusal("invalid params, context window exceeds limit"),
        refusal("Your request exceeded model token limit: 262144"),
        refusal("Range of input length should be [1, 30720]"),
        refusal("`inputs` tokens + `max_new_tokens` must be <= 8192", 422),
        refusal("Context size has been exceeded.", 500),
        Raw("<html><title>413 Request Entity Too Large</title></html>", 413),
        Raw(iter([b'data: {"error": {"code": "context_length_exceeded"}}\n\n'])),
    ],
)
def test_each_servers_way_to_refuse_a_large_request_brings_compaction(server, fault):
    server.script(fault, "SUMMARY", "Done")
    assert list(server.agent().conversation(messages=CHAT).stream("Go")) == ["Done"]
    assert "SUMMARY" in str(server.requests[-1])


def test_a_window_that_the_refusal_states_is_used_at_once(server):
    def reply(request):
        too_large = len(json.dumps(request)) > 8000
        return refusal("This model's maximum context length is 2000 tokens.") if too_large else "Done"

    server.always = reply
    assert server.agent().conversation(messages=CHAT * 10).run("Go").usage.requests == len(server.requests) == 3


def test_a_history_of_many_unknown_windows_still_gets_a_summary(server):
    windowed(server, lambda _: "Done", 2000)
    result = (chat := server.agent().conversation(messages=CHAT * 30)).run("Go")
    assert ("SUMMARY" in chat.messages[1].content, result.usage.requests) == (True, len(server.requests))


@pytest.mark.parametrize("window", [None, 4000])
def test_a_system_prompt_that_takes_most_of_the_window_leaves_a_long_run_room(server, window):
    done = []
    windowed(server, lambda _: call("append", object=f"{len(done):020}") if len(done) < 150 else "Done", 4000)
    agent = Agent(server.model(context_window=window), [done.append], system_prompt="rule " * 2200, max_calls=150)
    assert (agent.run("Go").text, len(set(done))) == ("Done", 150)


def test_notes_give_way_to_a_long_prompt_that_fits(server):
    done = []
    windowed(server, lambda _: call("append", object=f"{len(done):020}") if len(done) < 150 else "Done", 4000)
    chat = Agent(server.model(context_window=4000), [done.append], max_calls=150).conversation()
    chat.run("Go")
    assert chat.run("Long " * 2500).text == "Done"


def test_a_text_in_three_byte_characters_is_read_to_its_end_with_no_page_lost(server):
    book, pages = "".join(chr(0x4E00 + number) for number in range(12_000)), []

    def reply(request):
        if len(server.requests) == 1:
            return call("book")
        if found := re.fullmatch(r"(.*)\n\[Characters .*\]", server.results()[-1]):
            pages.append(found[1])
        return "Done" if "".join(pages) == book else call("read_value", handle="1", offset=len("".join(pages)))

    assert windowed(server, reply, 4000) == []
    result = Agent(server.model(context_window=4000), [Function(lambda: book, name="book")]).run("Read")
    assert len(result.sources) == len(pages) + 1


def test_the_latest_image_stays_in_view_and_an_old_one_can_be_seen_again(server):
    pictures = [Image(b"\x89PNG" + b"%d" % number * 5) for number in range(5)]
    replies = iter([*[call("shot", number=n) for n in range(5)], call("read_value", handle="handle://1"), "Done"])
    last = []
    windowed(server, lambda request: last.append(str(request["messages"][-1])) or next(replies))
    Agent(server.model(context_window=4000), [Function(lambda number: pictures[number], name="shot")]).run("Look")
    urls = [re.search(r"base64,[^']+", message)[0] for message in last[1:]]
    assert (len(set(urls)), urls[-1]) == (5, urls[0])


def test_a_result_that_was_set_aside_reads_as_it_was(server):
    cart = ["apple"] * 200

    def fill() -> str:
        cart[:] = ["pear"] * 200
        return "Words. " * 200

    replies = iter([call("cart"), *[call("fill")] * 3, call("read_value", handle="handle://1"), "Done"])
    windowed(server, lambda _: next(replies))
    Agent(server.model(context_window=2000), [Function(lambda: cart, name="cart"), fill]).run("Go")
    assert server.results()[-1].startswith('["apple",')


def test_a_server_that_is_down_for_the_summary_costs_no_history(server):
    server.script(call("append", object="x" * 3000), refusal("Overloaded", 503), "SUMMARY", "Done")
    chat = Agent(server.model(context_window=2000, retries=0), [[].append]).conversation(messages=CHAT[:6])
    with pytest.raises(ModelError, match="Overloaded"):
        chat.run("Go")
    assert (chat.resume().text, "SUMMARY" in chat.messages[1].content) == ("Done", True)


def test_the_notes_list_actions_of_a_starting_history_and_those_answered_by_hand(server):
    @action(confirm=True)
    def pay(to: str) -> None: ...

    @observation
    def look(at: str) -> None: ...

    agent = Agent(server.model(context_window=2000), [pay, look], approve=lambda _: True)
    server.script(calls(call("look", at="cy"), call("pay", to="ada")), "Paid", call("pay", to="bob"), "Paid")
    (first := agent.conversation()).run("Pay")
    chat = Agent(agent.model, [pay, look]).conversation(messages=first.messages)
    chat.resume(results={chat.run("Pay").pending[0].id: "I paid in cash"})
    windowed(server, lambda _: "Indeed. " * 100)
    for _ in range(8):
        chat.run("Hello")
    assert chat.messages[1].content.endswith('must not repeat:\npay: to="ada"; to="bob"')


def test_a_summary_that_reaches_the_budget_is_the_last_request(server):
    server.script("SUMMARY")
    with pytest.raises(LimitError, match="max_tokens=15"):
        Agent(server.model(context_window=2000), max_tokens=15).conversation(messages=CHAT).run("Go")


def test_a_nested_agent_stops_at_the_outer_budget_and_its_summaries_count(server, go):
    inner, done = Server(), []
    windowed(inner, lambda _: call("append", object=str(len(done)) * 3000))
    helper = Agent(inner.model(context_window=1000), [done.append]).as_tool("helper", "Helps.")
    server.script(call("helper", prompt="Work"))
    with pytest.raises(LimitError, match="max_tokens=70") as caught:
        go(server.agent([helper], max_tokens=70), "Go")
    inner.stop()
    assert (len(done), len(inner.requests), caught.value.result.usage.requests) == (2, 4, 5)


SIZES = st.sampled_from([0, 0, 400, 3000, 20_000])
TURNS = st.lists(st.lists(st.tuples(SIZES, SIZES, st.sampled_from("x語")), min_size=1, max_size=4), max_size=6)


@settings(max_examples=15, suppress_health_check=[HealthCheck.too_slow])
@given(TURNS, st.sampled_from([None, 3000]), st.booleans())
def test_whatever_fills_the_window_the_history_is_valid_and_shows_each_action(turns, window, pauses):
    server, done, numbers = Server(AnthropicFormat(thinking=True)), [], iter(range(99))

    def work(number: int, padding: str, letter: str, size: int) -> str:
        done.append(number)
        return letter * size

    written = [[call("work", number=next(numbers), padding=c * a, letter=c, size=b) for a, b, c in t] for t in turns]
    replies = iter([*(calls(*turn) for turn in written), Say("Done")])
    windowed(server, lambda _: next(replies), 3000)
    agent = Agent(server.model(context_window=window), [work], actions="confirm" if pauses else "run")
    result = (chat := agent.conversation()).run("The request")
    while result.pending:
        result = chat.resume(approve=result.pending)
    server.stop()
    last = json.dumps(server.requests[-1])
    assert (server.refused, done, "The request" in last) == ([], [*range(next(numbers))], True)
    assert "handle://0" in last or all(f"number={n}," in last or f'"number": {n},' in last for n in done)
