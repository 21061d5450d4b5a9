"""The recommended model makes the calls that a request needs, and no others."""

import pytest

from toolhand import Agent, Function

pytestmark = [pytest.mark.local, pytest.mark.timeout(1800)]  # the first may download the model


def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def multiply(a: int, b: int) -> int:
    """Multiply two integers."""
    return a * b


def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return {"Tokyo": "25 C, sunny", "Oslo": "3 C, snow"}[city]


def calls(result):
    return [(source.name, *sorted(source.arguments.values())) for source in result.sources]


def test_a_greeting_calls_nothing():
    result = Agent("local", [add, multiply]).run("Hi")
    assert result.text
    assert calls(result) == []


def test_a_product_comes_from_one_call():
    result = Agent("local", [add, multiply]).run("What is 2123 * 215123")
    assert calls(result) == [("multiply", 2123, 215123)]
    assert "456706129" in result.text


def test_calls_chain_and_a_follow_up_uses_the_history():
    chat = Agent("local", [add, multiply]).conversation()
    first = chat.run("What is (121 * 3) + 42?")
    assert calls(first) == [("multiply", 3, 121), ("add", 42, 363)]
    assert "405" in first.text
    second = chat.run("Now add 1 to that")
    assert calls(second) == [("add", 1, 405)]
    assert "406" in second.text


def test_a_question_about_two_things_makes_two_calls():
    result = Agent("local", [Function(get_weather, name="get-weather")]).run(
        "Is it warmer in Tokyo or in Oslo right now?"
    )
    assert calls(result) == [("get-weather", "Tokyo"), ("get-weather", "Oslo")]


def test_a_request_in_other_words_than_the_tools_still_calls_it():
    assert calls(Agent("local", [get_weather]).run("What is the temperature in Oslo?")) == [("get_weather", "Oslo")]


def test_a_request_that_no_tool_fits_calls_nothing():
    assert calls(Agent("local", [get_weather]).run("Book me a flight to Tokyo")) == []


def test_a_failed_call_is_corrected_from_its_error():
    def read_file(path: str) -> str:
        """Read a text file."""
        if path != "notes.txt":
            raise FileNotFoundError(f"There is no {path}. The folder holds notes.txt")
        return "Buy milk on Friday"

    result = Agent("local", [read_file]).run("Read note.txt")
    assert calls(result) == [("read_file", "note.txt"), ("read_file", "notes.txt")]


def test_a_call_that_keeps_failing_is_not_repeated():
    def restart_printer() -> str:
        """Restart the printer."""
        raise OSError("The printer is unplugged")

    assert calls(Agent("local", [restart_printer]).run("Restart the printer")) == [("restart_printer",)]


def test_a_result_of_an_unforeseen_shape_still_reaches_the_next_call():
    def find_user(name: str) -> dict:
        """Find a user by name."""
        return {"account": {"uid": 731}}

    def count_posts(user_id: int) -> int:
        """Count a user's posts."""
        return 12

    result = Agent("local", [find_user, count_posts]).run("Find the user Ines and count her posts")
    assert calls(result) == [("find_user", "Ines"), ("count_posts", 731)]
