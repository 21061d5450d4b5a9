"""What a ReAct reply means, however it is dressed and wherever its pieces split."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolhand import Function
from toolhand.events import Thought
from toolhand.messages import Assistant, User
from toolhand.models.request import Brief, Request, Spec
from toolhand.protocols import react


def search(query: str, limit: int = 5): ...
def lookup(term: str): ...
def add(a: int, b: int): ...
def total(numbers: list[int]): ...
def now(): ...


def brief(*functions):
    return Brief(tools=tuple(Spec(f.name, "", f.parameters) for f in functions))


BRIEF = brief(*map(Function, (search, lookup, add, total, now)))


class Speaker:
    """Stands where a model does, to split a reply at chosen places."""

    def __init__(self, pieces):
        self.pieces = pieces

    def ask(self, request, hear):
        self.request = request
        for piece in self.pieces:
            yield from hear([piece])
        return Assistant("".join(self.pieces))


def reply_to(speaker, request):
    heard = []

    def hear(parts):
        heard.extend(parts)
        yield from ()

    with pytest.raises(StopIteration) as done:
        next(react.ask(speaker, request, hear))
    reply = done.value.value
    assert "".join(part for part in heard if isinstance(part, str)) == reply.content
    return reply, "".join(part.text for part in heard if isinstance(part, Thought))


def read(pieces, brief=BRIEF):
    return reply_to(Speaker(pieces), Request(brief, [User("Go")], True))


def meaning(text, brief=BRIEF):
    """The calls, the answer, or None for an invalid reply. It must be the same whole and a character at a time."""
    reply, thoughts = read([text], brief)
    assert read(list(text), brief) == (reply, thoughts)
    if reply.finish == "invalid" or any(call.problem for call in reply.calls):
        return None
    return [(call.name, call.arguments) for call in reply.calls] or reply.content


@pytest.mark.parametrize(
    "text",
    [
        'Thought: Look.\nAction: search\nAction Input: {"query": "red fox"}',
        'Action: search\r\nAction Input: {\r\n  "query": "red fox"\r\n}\r\n',
        "ACTION: SEARCH\naction input: red fox",
        'Action: search\nAction Input: "red fox"',
        "Action: search\nAction Input: 'red fox'",
        "Action: search\nAction Input: {'query': 'red fox',}",
        'Action: search\nAction Input: query="red fox"',
        "**Thought:** Look.\n**Action:** search\n**Action Input:** red fox\n**Observation:** none",
        "**Action**: `search`\n**Action Input**: `red fox`",
        "**Action: search**\n**Action Input: red fox**",
        "### Action\nsearch\n\n### Action Input\nred fox\n\n### Observation\nnone",
        "- Action: [search]\n- Action Input: red fox",
        "1. `Action`: search\n2. `Action Input`: red fox",
        "```\nThought: Look.\nAction: search\nAction Input: red fox\n```\nI will wait.",
        'Action: search\nAction Input:\n```json\n{"query": "red fox"}\n```\nObservation: none',
        'Action: search\nAction Input: ```json\n{"query": "red fox"}```\nObservation: none',
        'Action: search\nAction Input: {"query": "red fox"}\n\nI will wait for the result.',
        'Action: search\nAction Input: {"query": "red fox"} Observation: none',
        "Action: search Action Input: red fox",
        "I will look.\nAction: search\nAction Input: red fox",
        "Action: search(red fox)",
        "Action: search('red fox')",
        'Action: search(query="red fox")',
        'Action: search({"query": "red fox"})',
        'Action: {"name": "search", "input": {"query": "red fox"}}',
        'Action:\n```json\n{\n"action": "search",\n"action_input": "red fox"\n}\n```',
        "<think>\nAction: now\nFinal Answer: no\n</think>\nAction: search\nAction Input: red fox",
        "Thought 1: Foxes first.\nAction 1: Search[red fox]\nObservation 1: A canid.\nAction 2: Finish[a canid]",
        "Action 1: Search[red fox] Observation 1: A canid.",
        "Action: search\nAction Input: red fox\nThought: Got it.\nAction: Response To Human\nAction Input: A canid.",
    ],
)
def test_a_call_is_read_in_any_dress(text):
    assert meaning(text) == [("search", {"query": "red fox"})]


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("Action: now", [("now", {})]),
        ("Action: now()", [("now", {})]),
        ("Action: now\nAction Input: None", [("now", {})]),
        ("```\nAction: now\nAction Input:\n```\nObservation: noon", [("now", {})]),
        ("Action: add(1, b=2)", [("add", {"a": 1, "b": 2})]),
        ("Action: total\nAction Input: [1, 2]", [("total", {"numbers": [1, 2]})]),
        ("Action: lookup\nAction Input: 007", [("lookup", {"term": "007"})]),
        ("Action: lookup\nAction Input: one\n\n  two", [("lookup", {"term": "one\n\n  two"})]),
        ('Action: lookup\nAction Input: "a" or "b"', [("lookup", {"term": '"a" or "b"'})]),
        ("Action 3: Lookup[Ann's list [2nd ed.] :)]", [("lookup", {"term": "Ann's list [2nd ed.] :)"})]),
        ('Action: lookup\nAction Input: {"term": "a\nObservation: b"}', [("lookup", {"term": "a\nObservation: b"})]),
        ("Action: lookup\nAction Input:\n```yaml\naction: x\n```", [("lookup", {"term": "action: x"})]),
        ("Action: now\nAction: Lookup[x]", [("now", {}), ("lookup", {"term": "x"})]),
    ],
)
def test_arguments_are_read_as_the_tool_takes_them(text, calls):
    assert meaning(text) == calls


@pytest.mark.parametrize(
    "text",
    [
        "It is [1] or so.",
        "Thought: Easy.\nfinal answer:\nIt is [1] or so.\n",
        "Thought: Easy.\r\nAnswer: It is [1] or so.\r\n",
        "**Final Answer:** It is [1] or so.",
        "**Final Answer: It is [1] or so.**",
        "```text\nThought: Easy.\nFinal Answer: It is [1] or so.\n```",
        "Action: Response To Human\nAction Input: It is [1] or so.",
        'Action: response to human\nAction Input: "It is [1] or so."\nObservation: Thanks!',
        "Action: Response To Human\nAction Input: It is [1] or so.\n**Observation:** Thanks!\nAction: now",
        "Action: None\nAction Input: N/A\nFinal Answer: It is [1] or so.",
        'Action: {"action": "Final Answer", "action_input": "It is [1] or so."}',
        "Thought 4: Both agree.\nAction 4: Finish[It is [1] or so.]\nObservation 4: Episode over [done]",
        "Finish[It is [1] or so.]",
        "<think>Action: now</think>\n\nIt is [1] or so.",
    ],
)
def test_an_answer_is_read_in_any_dress(text):
    assert meaning(text) == "It is [1] or so."


@pytest.mark.parametrize("opening", ["Final Answer: ", "Action: Response To Human\nAction Input: "])
@pytest.mark.parametrize(
    "answer", ["It says:\nAction: now\nFinal Answer: x", '"Hi" is a word', "Log:\n```\nObservation: x\n```"]
)
def test_an_answer_is_text_to_its_end(opening, answer):
    assert meaning(opening + answer) == answer


@pytest.mark.parametrize("text", ["What is 2 + 2?\nAnswer: 4", "```python\nprint(1)\n```", "Actions speak: loudly"])
def test_prose_is_kept_whole(text):
    assert meaning(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "Thought: Hm.",
        "<think>Hm.",
        "Observation: noon\nFinal Answer: noon",
        "Action: search",
        "Action Input: red fox",
        "Action: I think that I should now search\nAction Input: fox",
        "Action: search\nAction Input: a\nAction Input: b",
        "Action: search(a)\nAction Input: b",
        "Action: search (to find foxes)",
        "Action: Search[a] and Search[b]",
        'Action: search\nAction Input: "red\nObservation: none',
        'Action: search\nAction Input: {"query": "red',
        "Action: add\nAction Input: 1 and 2",
        "Action: Response To Human",
        "Action: Finish[never closed",
    ],
)
def test_what_has_no_one_reading_runs_nothing_and_answers_nothing(text):
    assert meaning(text) is None


def test_a_tool_keeps_a_name_that_would_end_the_run_or_differs_only_in_case():
    tools = brief(*(Function(lookup, name=name) for name in ("finish", "find", "Find")))
    assert meaning("Action: Finish[x]", tools) == [("finish", {"term": "x"})]
    assert meaning("Action: Find[x]", tools) == [("Find", {"term": "x"})]
    assert read(["Action: FIND[x]"], tools)[0].calls[0].name == "FIND"


def test_a_large_argument_in_tiny_pieces_is_read():
    value = 'a "line"\n' * 100_000
    text = f"Action: lookup\nAction Input: {json.dumps({'term': value})}"
    reply, _ = read([text[at : at + 4] for at in range(0, len(text), 4)])
    assert reply.calls[0].arguments == {"term": value}


def test_earlier_messages_are_converted_once():
    speaker, request = Speaker(["Hi"]), Request(BRIEF, [User("One")])
    request.messages.extend([reply_to(speaker, request)[0], User("Two")])
    before, first = speaker.request, speaker.request.messages[0]
    reply_to(speaker, request)
    assert all(getattr(speaker.request, name) is getattr(before, name) for name in ("brief", "messages", "memo"))
    assert speaker.request.messages[0] is first


WORDS = ["Thought:", "Action:", "Action Input:", "Observation:", "Final Answer:", "Answer:", "Action 1:", "Finish["]
WORDS += ["\nAction: search", "\nAction Input: ", "now", "add", "<think>", "</think>", "```", "**"]
WORDS += ['{"query": "', "query=", "### ", "x" * 150, *"\n\n\n\r \"'\\[](){},`:-"]
WORDS += ["Action: Response To Human\nAction Input: ", "\nObservation: "]
soup = st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=25).map("".join)


@given(soup, st.lists(st.integers(0, 200)))
def test_any_text_is_read_alike_at_any_split(text, cuts):
    cuts = sorted(cuts)
    pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert read(pieces) == read([text]) == read(list(text))


@given(soup, st.integers(), st.sampled_from([None, 2]), st.booleans())
def test_a_well_formed_action_comes_back_unchanged(query, limit, indent, ascii):
    arguments = {"query": query, "limit": limit}
    text = f"Thought: Go.\nAction: search\nAction Input: {json.dumps(arguments, indent=indent, ensure_ascii=ascii)}"
    assert meaning(f"{text}\nObservation: {query}") == meaning(text) == [("search", arguments)]


@given(soup)
def test_a_well_formed_answer_comes_back_unchanged(answer):
    assert meaning(f"Thought: Go.\nFinal Answer: {answer}") == answer.strip(" \t\r\n")
