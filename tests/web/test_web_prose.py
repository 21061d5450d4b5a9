"""Markdown as the page gets it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolhand.web.prose import Prose

PARTS = ["word", " ", "\n", "\n\n", "\r\n", "# ", "- ", "1. ", "> ", "```", "*", "`", "|a|b|\n|-|-|\n", "    ", "<b>"]
LINKS = ["[a](", "![a](", "<", "http://x", "javascript:x", "//x", "data:image/png;x", ")", ">"]


def whole(text):
    prose = Prose()
    prose.finish(text)
    return prose.since(0, 1)["blocks"]


def stream(pieces):
    """What a page shows in the end, and the size of each change that it was sent."""
    prose, settled, sizes, tail = Prose(), [], [], []
    for seen, piece in enumerate(pieces):
        prose.add(piece)
        change = prose.since(seen, seen + 1)
        settled, tail = settled[: change["keep"]] + change["blocks"], change["tail"]
        sizes.append(len(json.dumps(change)))
    return settled + tail, sizes


def elements(nodes):
    for node in nodes:
        if not isinstance(node, str):
            yield node
            yield from elements(node[2])


def words(nodes):
    return "".join(node if isinstance(node, str) else words(node[2]) for node in nodes)


@given(st.lists(st.sampled_from(PARTS), max_size=30).map("".join), st.integers(1, 7))
def test_a_stream_shows_what_the_whole_text_does_wherever_it_is_split(text, size):
    assert stream(text[at : at + size] for at in range(0, len(text), size))[0] == whole(text)


@given(st.lists(st.sampled_from(PARTS + LINKS * 2), max_size=30).map("".join))
def test_only_links_have_addresses_and_only_http_ones(text):
    for tag, attributes, _ in elements(whole(text)):
        assert tag not in ("img", "b")
        assert set(attributes) <= {"href", "value", "align"}
        assert attributes.get("href", "http://").startswith("http://")


@pytest.mark.parametrize(
    ("opening", "piece"), [("", "word "), ("", "A line.\n\n"), ("```\n", "x = 1\n"), ("", "- item\n")]
)
def test_a_change_does_not_grow_with_the_answer(opening, piece):
    shown, sizes = stream([opening, *[piece * 20] * 200])
    assert max(sizes[100:]) < 1.1 * max(sizes[:50])
    assert words(shown).count(piece.strip("- \n")) == 4000
    assert len({tag for tag, _, _ in shown}) == 1


@pytest.mark.parametrize(
    "text",
    ["2*3*4 and 2**3**2", "[1]: https://example.com/source", "a <b> c", "__init__.py", "|a|b|\n|-|-|\n|x|y or|z|"],
)
def test_what_only_looks_like_markup_is_kept(text):
    assert words(whole(text)) == text


def test_endless_emphasis_can_still_be_sent():
    assert words(json.loads(json.dumps(whole("*" * 4000 + "deep" + "*" * 4000)))) == "deep"
