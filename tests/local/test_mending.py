"""The slips in a plan that the request's words put right, and the look-alikes that must be left alone."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolhand.models.request import Spec
from toolhand.protocols.grammar import mending
from toolhand.protocols.grammar.parameters import parameters
from toolhand.protocols.grammar.program import Line, parse
from toolhand.protocols.grammar.wording import amounts

PROPERTIES = {
    "city": {"type": "string"},
    "budget": {"type": "integer"},
    "deposit": {"type": "integer"},
    "nights": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": 1},
    "breakfast": {"type": "boolean"},
    "view": {"enum": ["sea", "garden"]},
    "to": {"type": "array"},
    "n": {},
}
BOOK = Spec("book", "Book a room.", {"properties": PROPERTIES, "required": ["city"]})


def lines(*texts):
    return [parse(f"book({text})") for text in texts]


@pytest.mark.parametrize(
    ("request_", "written", "expected"),
    [
        ("Book Oslo for 3 nights", ['city="Oslo"', 'city="Oslo", nights=3'], ['city="Oslo", nights=3']),
        ("Book Oslo, then again for 3 nights", ['city="Oslo"', 'city="Oslo", nights=3'], None),
        ("Tell Ann and Bo", ['to=["Ann"], n=1', 'to=["Bo"], n=1'], ['to=["Ann", "Bo"], n=1']),
        ("Tell Ann and Bo separately", ['to=["Ann"]', 'to=["Bo"]'], None),
        ("Tell Ann 1 and Bo 2", ['to=["Ann"], n=1', 'to=["Bo"], n=2'], None),
        ("A room for Ann and a room for Bo", ['to=["Ann"]', 'to=["Bo"]'], None),
        ("Oslo by the sea and by a garden", ['city="Oslo"', 'city="Oslo", view="garden"'], None),
        ("Book Oslo and Lima", ['city="Oslo"', 'city="Lima"'], None),
    ],
)
def test_one_call_that_was_spread_over_two_is_joined(request_, written, expected):
    assert mending.joined(lines(*written), {"book": BOOK}, request_) == lines(*(expected or written))


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ("Book Oslo for 3 nights", {"nights": {"enum": [3]}}),
        ("Book Oslo for 3 weeks of nights", {}),
        ("Book Oslo for 2.5 nights", {}),
        ("Book Oslo with breakfast, by the sea", {name: PROPERTIES[name] for name in ("breakfast", "view")}),
        ("Book Oslo for 2 people", {}),
        (f"Book Oslo for {'9' * 40} nights", {}),
    ],
)
def test_a_skipped_parameter_is_asked_about_only_if_the_request_speaks_of_it(request_, expected):
    found = mending.skipped(*lines('city="Oslo"'), BOOK, request_)
    assert {parameter.name: schema for parameter, schema in found} == expected


@pytest.mark.parametrize(("value", "expected"), [("sea", True), ("garden", False), ("Oslo", False), (None, False)])
def test_the_value_for_a_skipped_parameter_must_come_from_the_request(value, expected):
    view = parameters(BOOK)["view"]
    assert mending.bears_out(view, value, *lines('city="Oslo"'), "Book Oslo, with a sea view") is expected


@pytest.mark.parametrize(
    ("request_", "kept"),
    [("Book in Oslo", False), ("Book Oslo, facing waves", True), ("Book Oslo 7", True), ("Book up Oslo", True)],
)
def test_a_made_up_setting_is_dropped_only_if_nothing_could_imply_it(request_, kept):
    line, bare = lines('city="Oslo", view="sea"', 'city="Oslo"')
    assert mending.grounded(line, BOOK, request_) == (line if kept else bare)


@pytest.mark.parametrize(
    ("request_", "written", "expected"),
    [
        ("Stay 4 nights", ["nights=1"], ["nights=4"]),
        ("Stay 4 nights, then 6 nights", ["nights=1", "nights=1"], ["nights=4", "nights=6"]),
        ("A budget of $2,000 and a deposit of $200", ["budget=2000, deposit=2000"], ["budget=2000, deposit=200"]),
        ("With nights of -5", ["nights=1"], None),
        ("A hotel with theatre nights 55", ["nights=1"], None),
        ("Stay 2 weeks", ["nights=14"], None),
        ("Stay under 5 nights", ["nights=4"], None),
        ("Stay a night in 2031", ["nights=1"], None),
        ("Stay 4 nights, or 6 nights", ["nights=1"], None),
        ("A budget and a deposit of 50, room 9", ["budget=50, deposit=50"], None),
    ],
)
def test_an_unused_number_replaces_only_a_copied_one(request_, written, expected):
    plan = lines(*written)
    mending.place_numbers(plan, {"book": BOOK}, request_, request_)
    assert plan == lines(*(expected or written))


def test_a_switch_is_never_dropped():
    (line,) = lines('city="Oslo", breakfast=false')
    assert mending.grounded(line, BOOK, "Book Oslo") == line


WORDS = st.sampled_from([*PROPERTIES, "sea", "and", ",", "million", "%", "3", "2.5", "1,000", "9" * 40, "é"])
NUMBERS = st.integers() | st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(WORDS).map(" ".join), st.dictionaries(st.sampled_from([*PROPERTIES, "other"]), NUMBERS))
def test_a_number_is_only_ever_replaced_by_one_of_the_requests(request, arguments):
    line = Line("book", dict(arguments))
    mending.place_numbers([line], {"book": BOOK}, request, request)
    assert line.arguments.keys() == arguments.keys()
    for name, value in line.arguments.items():
        assert value == arguments[name] or abs(Decimal(str(value))) in {each.size for each in amounts(request)}
