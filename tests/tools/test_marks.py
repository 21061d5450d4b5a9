"""Marking a callable as an action or an observation."""

import functools
import inspect
import math
import pickle

import pytest

from toolhand import Function, UsageError, action, observation
from toolhand.tools.marks import Mark, mark_of


def double(n: int, *, times: int = 2):
    """Double it."""
    return n * times


class Tally:
    total = 0

    def __call__(self, n: int):
        self.total += n
        return self.total

    def peek(self, n: int):
        return self.total + n * 2


@pytest.mark.parametrize(
    "make",
    [
        lambda: double,
        lambda: functools.partial(double, times=3),
        lambda: Tally().peek,
        Tally,
        lambda: math.isqrt,
        lambda: functools.lru_cache(double),
        lambda: Function(double),
    ],
)
def test_marking_leaves_the_original_and_other_marks_alone(make):
    target = make()
    before = Function(target)
    careful, reader = action(target, confirm=True), observation(target, timeout=2)
    again = observation(careful, parallel=True)
    assert Function(target).mark == Mark()
    assert Function(careful).mark == Mark(confirm=True)
    assert Function(reader).mark == Mark(reads=True, timeout=2)
    assert Function(again).mark == Mark(reads=True, parallel=True)
    assert (Function(again).name, Function(again).parameters) == (before.name, before.parameters)
    assert Function(again).description == before.description
    assert reader(4) == make()(4)


def test_a_marked_object_shares_its_state_with_the_original():
    tally = Tally()
    marked = action(tally)
    marked(3)
    assert tally.total == marked.total == 3


def test_methods_of_every_kind_take_a_mark_in_either_order():
    class Shop:
        @observation
        def plain(self, n: int):
            return n

        @observation
        @staticmethod
        def outer_static(n: int):
            return n

        @staticmethod
        @observation
        def inner_static(n: int):
            return n

        @observation()
        @classmethod
        def outer_class(cls, n: int):
            return n

        @observation
        @functools.cache  # noqa: B019
        def cached(self, n: int):
            return n

    for name in ("plain", "outer_static", "inner_static", "outer_class", "cached"):
        tool = Function(getattr(Shop(), name))
        assert mark_of(vars(Shop)[name]) == tool.mark == Mark(reads=True)
        assert (tool.name, tool.call({"n": 5})) == (name, 5)


def test_inspect_still_sees_what_kind_of_function_it_is():
    async def fetch(): ...

    async def follow():
        yield

    assert inspect.iscoroutinefunction(action(fetch))
    assert inspect.iscoroutinefunction(action(functools.partial(fetch)))
    assert inspect.isasyncgenfunction(action(follow))
    assert inspect.isgeneratorfunction(action(lambda: (yield)))


def test_a_mark_is_found_behind_wrappers_partials_and_call_methods():
    marked = observation(double)

    class Reader:
        @observation
        def __call__(self): ...

    wrappers = [functools.wraps(inner)(lambda n: n) for inner in (marked, Function(marked))]
    for target in (*wrappers, functools.partial(marked, 1), Reader()):
        assert mark_of(target) == Mark(reads=True)
    assert mark_of(double) is mark_of(Reader) is mark_of(3) is None


def test_marked_callables_can_be_pickled(tmp_path, monkeypatch):
    source = (
        "import functools, toolhand\n@toolhand.action\ndef f(): ...\n@toolhand.action\n@functools.cache\ndef g(): ..."
    )
    (tmp_path / "pickled_marks.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    from pickled_marks import f, g

    assert pickle.loads(pickle.dumps([f, g])) == [f, g]
    comb = pickle.loads(pickle.dumps(observation(math.comb)))
    assert (comb(5, 2), mark_of(comb)) == (10, Mark(reads=True))


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (lambda: action(parallel=True), "parallel"),
        (lambda: observation(confirm=True), "confirm"),
        (lambda: action(confirm="yes"), "confirm"),
        (lambda: action(timeout=0), "timeout"),
        (lambda: action(timeout=True), "timeout"),
        (lambda: observation(timeout=math.nan), "timeout"),
        (lambda: action(True), "by keyword"),
        (lambda: action(None), "callable"),
    ],
)
def test_a_bad_option_is_a_usage_error_that_names_it(mistake, named):
    with pytest.raises(UsageError, match=named):
        mistake()
