"""The two marks, `action` and `observation`, which say whether a tool changes the world.

Marking returns a marked copy, so one function can be an action for one agent and an observation for another.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, TypeVar, overload

from msgspec import Struct

from toolhand.bounds import is_seconds
from toolhand.errors import UsageError

F = TypeVar("F", bound="Callable[..., Any] | classmethod[Any, ..., Any]")

# Kept in `__dict__`, which `functools.wraps` copies to a wrapper.
_ATTRIBUTE = "_toolhand_mark"
_NO_TARGET: Any = object()


class Mark(Struct, frozen=True, gc=False):
    """How a tool may be run. The defaults describe an unmarked function: an action."""

    reads: bool = False
    parallel: bool = False
    confirm: bool = False
    idempotent: bool = False
    timeout: float | None = None


@overload
def action(target: F, /, *, confirm: bool = False, idempotent: bool = False, timeout: float | None = None) -> F: ...
@overload
def action(*, confirm: bool = False, idempotent: bool = False, timeout: float | None = None) -> Callable[[F], F]: ...
def action(
    target: Any = _NO_TARGET,
    /,
    *,
    confirm: bool = False,
    idempotent: bool = False,
    timeout: float | None = None,
    **unknown: object,
) -> Any:
    """Mark a callable as changing the world.

    Args:
        confirm: Ask for approval before each call.
        idempotent: Running it twice does no harm, so it may be run again after a crash.
        timeout: Seconds to wait for one call.
    """
    return _apply(target, _mark("action", timeout, unknown, confirm=confirm, idempotent=idempotent))


@overload
def observation(target: F, /, *, parallel: bool = False, timeout: float | None = None) -> F: ...
@overload
def observation(*, parallel: bool = False, timeout: float | None = None) -> Callable[[F], F]: ...
def observation(
    target: Any = _NO_TARGET, /, *, parallel: bool = False, timeout: float | None = None, **unknown: object
) -> Any:
    """Mark a callable as only reading the world.

    Args:
        parallel: It is thread-safe, so its calls may overlap. Async observations always may.
        timeout: Seconds to wait for one call.
    """
    return _apply(target, _mark("observation", timeout, unknown, parallel=parallel))


def mark_of(target: object) -> Mark | None:
    """The mark on a callable, also behind a partial, a descriptor or a `__call__` method."""
    mark = getattr(target, _ATTRIBUTE, None)
    if isinstance(mark, Mark):
        return mark
    if isinstance(target, functools.partial | functools.partialmethod | functools.singledispatchmethod):
        return mark_of(target.func)
    if callable(wrapped := getattr(target, "__wrapped__", None)):  # static and class methods too
        return mark_of(wrapped)
    if callable(target) and isinstance(method := type(target).__call__, FunctionType):
        return mark_of(method)
    return None


def _mark(kind: str, timeout: float | None, unknown: dict[str, object], **flags: bool) -> Mark:
    if unknown:
        raise UsageError(f"@{kind} has no option {next(iter(unknown))!r}. It takes {', '.join(flags)} and timeout.")
    for name, value in flags.items():
        if not isinstance(value, bool):
            raise UsageError(f"@{kind}: {name} must be True or False, not {value!r}.")
    if timeout is not None and not is_seconds(timeout):
        raise UsageError(f"@{kind}: timeout must be a positive number of seconds or None, not {timeout!r}.")
    return Mark(reads=kind == "observation", timeout=timeout, **flags)


def _apply(target: Any, mark: Mark) -> Any:
    if target is _NO_TARGET:
        return lambda target: _apply(target, mark)
    copy: Any
    if isinstance(target, FunctionType):
        copy = _copy_function(target)
    elif isinstance(target, MethodType):
        return MethodType(_apply(target.__func__, mark), target.__self__)
    elif isinstance(target, staticmethod | classmethod):
        return type(target)(_apply(target.__func__, mark))
    elif type(target) is functools.partial:
        copy = functools.partial(target.func, *target.args, **target.keywords)
        copy.__dict__.update(target.__dict__)
    elif isinstance(target, StandIn):
        return target._with_mark(mark)
    elif callable(target):
        return Marked(target, mark)
    else:
        raise UsageError(
            f"Only a callable can be marked, not {target!r}. Options go by keyword, as in @action(confirm=True)."
        )
    setattr(copy, _ATTRIBUTE, mark)
    return copy


def _copy_function(function: FunctionType) -> FunctionType:
    """The same code under a new identity. Unlike a wrapper it stays async or a generator, and adds no frame."""
    copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    for name in functools.WRAPPER_ASSIGNMENTS:
        setattr(copy, name, getattr(function, name))
    if sys.version_info >= (3, 14) and function.__annotate__ is None:
        copy.__annotations__ = function.__annotations__
    copy.__dict__.update(function.__dict__)
    return copy


class StandIn:
    """Carries a mark for the callable in `__wrapped__`, and passes calls on to it unchanged."""

    def _with_mark(self, mark: Mark) -> StandIn:
        raise NotImplementedError


class Marked(StandIn):
    """Stands in for a callable that cannot be copied: a builtin, a class or an object with state."""

    def __init__(self, target: Any, mark: Mark) -> None:
        self.__dict__.update(
            {
                "__wrapped__": target,
                "__doc__": target.__doc__,
                "__module__": getattr(target, "__module__", None),
                _ATTRIBUTE: mark,
            }
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def _with_mark(self, mark: Mark) -> Marked:
        return Marked(self.__wrapped__, mark)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.__wrapped__, name, value)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        target = self.__wrapped__
        bound = target.__get__(instance, owner) if hasattr(type(target), "__get__") else target
        return self if bound is target else _apply(bound, getattr(self, _ATTRIBUTE))

    def __reduce__(self) -> str | tuple[Any, ...]:
        name: str = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return Marked, (self.__wrapped__, getattr(self, _ATTRIBUTE))

    def __repr__(self) -> str:
        return repr(self.__wrapped__)
