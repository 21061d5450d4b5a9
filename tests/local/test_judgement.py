"""What the request's own words decide, given a model's odds."""

import pytest

from toolhand.models.request import Spec
from toolhand.protocols.grammar.exchanges import Exchange
from toolhand.protocols.grammar.judgement import Judge
from toolhand.protocols.grammar.program import parse
from toolhand.protocols.grammar.scales import rescaled
from toolhand.protocols.grammar.wording import given

ABLE, WEAK = 1_700_000_000, 360_000_000
WEATHER = Spec("get_weather", "Get the current weather in a city.", {"properties": {"city": {"type": "string"}}})
STOCK = Spec("stock_level", "How many are in the warehouse.", {"properties": {"product": {"type": "string"}}})


def judge(request, size=ABLE):
    return Judge(size, [WEATHER, STOCK], Exchange(request), request)


@pytest.mark.parametrize(
    ("value", "text", "expected"),
    [
        (15000, "15,000 miles", True),
        (0.05, "at 5%", True),
        (2_500_000, "2.5 million", True),
        (4, "four tables", True),
        (-3, "-3 C", True),
        (12, "in 2012", False),
        (1e300, "anything", False),
        ("sculpture", "famous Sculptures", True),
        ("art", "a party", False),
        ("", "anything", False),
        (["G", "C"], "more G and C", True),
        ({"from": 1, "to": 2}, "at 1", False),
    ],
)
def test_a_value_is_given_in_any_of_its_spellings(value, text, expected):
    assert given(value, text) is expected


@pytest.mark.parametrize(
    ("request_", "about", "written", "expected"),
    [
        ("Pay 50 million", "", {"x": 500_000_000}, {"x": 50_000_000}),
        ("Pay 2.5 million", "", {"x": -2.5}, {"x": -2_500_000}),
        ("Pay 50 million", "In millions.", {"x": 50}, None),
        ("Send 5 million bytes", "Size in MB.", {"x": 5}, None),
        ("Save 1 million for a year", "", {"x": 1, "y": 1_000_000}, None),
        ("Split 5 million by 5", "", {"x": 5}, None),
        ("Grow by 7.5%", "The rate, as a percentage.", {"x": 0.075}, {"x": 7.5}),
        ("Grow by 5%", "A percentage, e.g. 0.1 for 10%.", {"x": 0.05}, None),
        ("Grow by 5%", "The rate.", {"x": 0.05}, None),
        ("Grow by 5% for 5 years", "A percentage.", {"x": 0.05, "y": 5}, {"x": 5, "y": 5}),
        ("Grow by 1.5%", "The rate, 0.01 by default.", {"x": 1.5}, {"x": 0.015}),
        ("Grow by 2% for 2 years", "The rate, as a decimal.", {"x": 0.02, "y": 2}, None),
        ("Set it to 50%", "A level from 0.0 to 100.0, as a decimal.", {"x": 50}, None),
        ("Set it to 50%", "A level; 0.0 by default.", {"x": 50}, None),
        ("Pay 1 million", "", {"x": True}, None),
    ],
)
def test_a_number_is_resized_only_where_the_request_settles_it(request_, about, written, expected):
    tool = Spec("f", "", {"properties": {"x": {"description": about}}})
    assert repr(rescaled(written, tool, request_)) == repr(expected or written)


@pytest.mark.parametrize(("size", "expected"), [(ABLE, WEATHER), (WEAK, STOCK)])
def test_the_requests_words_overrule_only_a_weak_models_choice(size, expected):
    choice = judge("Check the stock of pens", size).choose({" get": 0.9, " stock": 0.09, " None": 0.001}, {})
    assert choice.tools == [expected]


@pytest.mark.parametrize(
    ("request_", "city", "expected"),
    [
        ("Is it raining in Lima?", "Lima", True),
        ("Is it far?", "Lima", False),
        ("What is the population of Lima?", "Lima", False),
        ("How is the weather in Peru's capital?", "Lima", True),
    ],
)
def test_a_doubtful_call_runs_only_if_the_request_bears_it_out(request_, city, expected):
    weighing = judge(request_)
    choice = weighing.choose({" get": 0.97, " None": 0.03}, {})
    assert weighing.accepts(parse(f'get_weather(city="{city}")'), choice) is expected


@pytest.mark.parametrize(
    ("line", "odds", "expected"),
    [
        ('get_weather(city="Oslo")', 0.3, True),
        ('get_weather(city="Lima")', 0.9, False),
        ('get_weather(city="Paris")', 0.9, False),
        ('stock_level(product="Oslo")', 0.3, False),
        ('stock_level(product="pens")', 0.9, False),
        ("stock_level(product=r1)", 0.9, True),
    ],
)
def test_a_further_call_must_add_something_that_was_asked_for(line, odds, expected):
    first = parse('get_weather(city="Lima")')
    assert judge("Weather in Lima and Oslo").adds(parse(line), [first], odds) is expected


def test_pythons_spellings_are_read_and_none_leaves_an_argument_out():
    assert parse("f(a=True, b=None, c=False, d=null)").arguments == {"a": True, "c": False, "d": None}


@pytest.mark.parametrize(
    ("further", "runs"),
    [
        ('stock_level(product=["tea"])', False),
        ('stock_level(product=["tea", "jam"], shop=r1)', False),
        ('stock_level(product=["oil"])', True),
    ],
)
def test_a_further_call_that_only_restates_the_last_is_dropped(further, runs):
    first = parse(' stock_level(product=["tea", "jam"])')
    assert judge("The stock of tea and jam, then of oil").adds(parse(f" {further}"), [first], 0.9) is runs


@pytest.mark.parametrize(("product", "expected"), [("Acme widgets", WEATHER), ("umbrellas", None)])
def test_a_call_with_no_basis_in_the_request_gives_way_to_the_tool_that_it_names(product, expected):
    line = parse(f' stock_level(product="{product}")')
    assert judge("Does the weather in my city call for umbrellas?").instead(line) == expected


def about_files(request, size):
    names = {"read_file": "Read a text file.", "delete_file": "Delete a file."}
    tools = [Spec(name, about, {"properties": {"path": {}}, "required": ["path"]}) for name, about in names.items()]
    return Judge(size, tools, Exchange(request), request)


@pytest.mark.parametrize("size", [ABLE, WEAK])
@pytest.mark.parametrize(
    ("request_", "runs"),
    [("Show me todo.md", False), ("Show the file todo.md", False), ("Read and delete todo.md", True)],
)
def test_another_tool_is_not_tried_on_the_same_value_unasked(size, request_, runs):
    read, delete = parse('read_file(path="todo.md")'), parse('delete_file(path="todo.md")')
    assert about_files(request_, size).adds(delete, [read], 0.99) is runs


@pytest.mark.parametrize(
    ("request_", "first", "second", "runs"),
    [
        ("Forecast for Lima", ', source="a"', ', source="b"', False),
        ("Forecast for Lima, district 2", ", days=1", ", days=2", False),
        ("Forecast for Lima for 3 days and 7 days", ", days=3", ", days=7", True),
        ("Forecast for Lima, then tell me", "", ", wind=true", False),
        ("Forecast for Lima with wind", ", wind=true", ", wind=false", False),
    ],
)
def test_a_call_is_made_again_with_other_settings_only_if_asked(request_, first, second, runs):
    tool = Spec(
        "forecast", "", {"properties": {"city": {}, "source": {}, "days": {}, "wind": {}}, "required": ["city"]}
    )
    earlier, line = (parse(f'forecast(city="Lima"{settings})') for settings in (first, second))
    assert Judge(ABLE, [tool], Exchange(request_), request_).adds(line, [earlier], 0.9) is runs


@pytest.mark.parametrize("size", [ABLE, WEAK])
def test_what_a_request_forbids_does_not_speak_for_a_tool(size):
    weighing = about_files("What is in the file a.txt? Do not delete it.", size)
    assert [tool.name for tool in weighing.choose({" read": 0.7, " delete": 0.29}, {}).tools] == ["read_file"]
    assert not weighing.adds(parse('delete_file(path="a.txt")'), [parse('read_file(path="a.txt")')], 0.99)


@pytest.mark.parametrize(
    ("request_", "brief", "long", "expected"),
    [
        ("What is in the file a.txt?", "delete_file", "read_text_file", "read_text_file"),
        ("Where is order 7?", "cancel_order", "track_customer_order", "track_customer_order"),
        ("What is the area of a circle of radius 2?", "circle_area", "sector_circle_area", "circle_area"),
    ],
)
def test_a_tool_gains_nothing_by_being_brief_unless_its_whole_name_is_asked_for(request_, brief, long, expected):
    tools = [Spec(name, name.replace("_", " "), {}) for name in (brief, long)]
    odds = {f" {brief[:4]}": 0.4, f" {long[:4]}": 0.6}
    assert [tool.name for tool in Judge(WEAK, tools, Exchange(request_), request_).choose(odds, {}).tools] == [expected]


def test_a_first_parameter_is_no_mere_setting_though_it_is_optional():
    earlier, line = parse('get_weather(city="Paris")'), parse('get_weather(city="Lyon")')
    assert judge("Quel temps fait-il à Paris et à Lyon ?").adds(line, [earlier], 0.9)
