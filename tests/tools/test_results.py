import datetime
import decimal
import itertools
import json
from dataclasses import dataclass, field

import numpy as np
import pydantic
import pytest
from scripted import call


@dataclass
class Login:
    user: str
    password: str = field(repr=False)


class Invoice(pydantic.BaseModel):
    due: datetime.date
    key: pydantic.SecretStr


@pytest.fixture
def seen(server):
    def see(value):
        def fetch():
            return value

        server.script(call("fetch"), "Done.")
        server.agent([fetch]).run("Fetch")
        return server.results()[-1]

    return see


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, "null"),
        ("", '""'),
        ("café".encode(), "café"),
        ({"due": datetime.datetime(2031, 5, 17, 9, 30)}, '{"due":"2031-05-17T09:30:00"}'),
        (datetime.timedelta(hours=2), "2:00:00"),
        (decimal.Decimal("19.90"), "19.90"),
        ({"teal", "amber", 3}, '[3,"amber","teal"]'),
        ([float("nan"), float("inf"), -float("inf")], '["NaN","Infinity","-Infinity"]'),
        ({1: "a", (2, 3): "b"}, '{"1":"a","[2,3]":"b"}'),
        (10**30, str(10**30)),
        (Login("ada", "secret"), '{"user":"ada"}'),
        (Invoice(due="2031-05-17", key="secret"), '{"due":"2031-05-17","key":"**********"}'),
        (np.array([[1.5, np.nan]]), '[[1.5,"NaN"]]'),
        ([np.int64(3), np.bool_(True), np.datetime64("2031-05-17")], '[3,true,"2031-05-17"]'),
        ("caf\udce9.txt", "caf\ufffd.txt"),
        ({"\udce9": ["\udce9"]}, '{"\ufffd":["\ufffd"]}'),
    ],
    ids=ascii,
)
def test_a_value_reaches_the_model(seen, value, text):
    assert seen(value) == text


def test_a_value_that_contains_itself_is_shown_once(seen):
    loop = [1]
    loop.append(loop)
    assert json.loads(seen(loop)) == [1, "[circular reference]"]


def test_a_value_whose_text_raises_is_still_reported(seen):
    class Broken:
        def __str__(self):
            raise RuntimeError

    assert "Broken that cannot be shown" in seen(Broken())


@pytest.mark.parametrize(
    "make",
    [
        lambda: "line\n" * 10**6,
        lambda: b"line\n" * 10**6,
        lambda: {"log": "line\n" * 10**6},
        lambda: range(10**12),
        itertools.count,
        lambda: np.arange(10**6),
    ],
)
def test_a_huge_value_is_a_preview_and_a_handle(seen, make):
    text = seen(make())
    assert len(text) < 5_000
    assert text.startswith("handle://1 holds ")
