"""`Tool`: an object whose marked methods are tools."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any, Self, TypeGuard

from toolhand.drivers import aio, sync
from toolhand.effects import Flow, Mailbox
from toolhand.errors import Conflict, UsageError
from toolhand.messages import Json
from toolhand.tools.function import Function
from toolhand.tools.gate import Gated, gate_of
from toolhand.tools.job import RUNNING, Job
from toolhand.tools.marks import mark_of
from toolhand.tools.toolset import Provider, Toolset

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from toolhand.models.vendors import Format


class Tool(Gated, Provider):
    """Subclass this for tools that share state, and mark the methods to offer with `@action` or `@observation`.

    It needs no `super().__init__()`. Calls to one object keep their order, whichever runs make them.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, value in vars(cls).items():
            if name in vars(Tool) and name[0] != "_" and name != "close" and mark_of(value):
                raise UsageError(f"{cls.__name__}.{name} would hide Tool's own {name}. Give the method another name.")
        for name in ("close", "aclose"):
            method = inspect.getattr_static(cls, name)
            if method is vars(Tool)[name]:  # a base that comes after Tool may have something to release
                method = getattr(super(), name, method)
            if isinstance(method, staticmethod) or not callable(method):
                raise UsageError(f"{cls.__name__}.{name} releases the object, so it must be a method that takes self.")
            if not hasattr(method, "_toolhand_closes"):
                setattr(cls, name, _once(method))
            elif name in vars(cls):
                _mend_super(method._toolhand_closes, cls)

    def json_schema(self, format: Format = "openai-chat") -> list[Json]:
        """The value for a request's `tools` field: Chat Completions' unless `format` names another."""
        return Toolset([self]).json_schema(format)

    def find_action(self, name: str) -> Function:
        """The action or observation that a model means by `name`."""
        tools = Toolset([self])
        if (found := tools.resolve(name) if isinstance(name, str) else None) is None:
            raise UsageError(tools.unknown(str(name)))
        return tools.functions[found]

    def use(self, function: Callable[..., Any] | str, /, **arguments: Any) -> Any:
        """Check and convert the arguments, and run one of this object's methods, given as it is or by name."""
        return self._toolhand_own(function).call(arguments)

    async def ause(self, function: Callable[..., Any] | str, /, **arguments: Any) -> Any:
        """`use` for async code. A plain method runs on this object's own thread."""
        return await self._toolhand_own(function).acall(arguments)

    def prefixed(self, prefix: str) -> list[Function]:
        """This object's tools as `prefix_name`, so that one agent can have two objects of a class."""
        if not (isinstance(prefix, str) and prefix.strip("_ ")):
            raise UsageError(f"A prefix is text that is not empty, not {prefix!r}.")
        return [Function(each, name=f"{prefix.rstrip('_')}_{each.name}") for each in self._toolhand_functions()]

    def close(self) -> Any:
        """Release what the object holds. Yours may be async; it runs once, after the calls that are under way."""
        if _inside_close(self) and (inherited := getattr(super(), "close", None)):
            return inherited()
        return sync.perform(self._toolhand_close(None))

    async def aclose(self) -> None:
        """`close` for async code."""
        if _inside_close(self) and (inherited := getattr(super(), "aclose", None)):
            await inherited()
        await aio.perform(self._toolhand_close(aio.loop()))

    close._toolhand_closes = aclose._toolhand_closes = None  # type: ignore[attr-defined]

    def __enter__(self) -> Self:
        gate_of(self).check_open()
        return self

    def __exit__(self, *_: object) -> None:
        sync.perform(self._toolhand_close(None))

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        await aio.perform(self._toolhand_close(aio.loop()))

    def _toolhand_close(self, loop: AbstractEventLoop | None) -> Flow[None]:
        names = ("aclose", "close") if loop else ("close", "aclose")
        bodies = (getattr(getattr(type(self), name), "_toolhand_closes", None) for name in names)
        body = next(filter(None, bodies), None)
        return _closing(self, loop, body and functools.partial(body, self))

    def _toolhand_functions(self) -> list[Function]:
        # Looked up on the classes, so that no property runs. A base's methods come first.
        found = {name: None for cls in type(self).__mro__[::-1] for name, value in vars(cls).items() if _marked(value)}
        methods = {name: method for name in found if callable(method := getattr(self, name))}
        if not methods:
            raise UsageError(f"{type(self).__name__} offers nothing. Mark its methods with @action or @observation.")
        functions = [Function(method, name=name) for name, method in methods.items()]
        for function in functions:
            function.belong_to(self, function.name)
        return functions

    def _toolhand_own(self, function: Callable[..., Any] | str) -> Function:
        if isinstance(function, str):
            return self.find_action(function)
        if isinstance(function, Function) and function.owner is self:
            return function
        if own := [each for each in self._toolhand_functions() if each.callable == function]:
            return own[0]
        raise UsageError(f"{function!r} is not a marked method of this {type(self).__name__}. Use find_action(name).")


def is_tool_class(value: object) -> TypeGuard[type[Tool]]:
    return isinstance(value, type) and issubclass(value, Tool)


def _marked(value: object) -> bool:
    descriptor = isinstance(value, classmethod | functools.partialmethod | functools.singledispatchmethod)
    return (descriptor or callable(value)) and mark_of(value) is not None


def _once(body: Callable[..., Any]) -> Callable[..., Any]:
    """A subclass's `close`, made to close the gate whether or not it calls `super()`."""

    def close(self: Tool, /, *args: Any, **options: Any) -> Any:
        if _inside_close(self):
            return body(self, *args, **options)
        return sync.perform(_closing(self, None, functools.partial(body, self, *args, **options)))

    async def aclose(self: Tool, /, *args: Any, **options: Any) -> Any:
        if _inside_close(self):
            return await body(self, *args, **options)
        return await aio.perform(_closing(self, aio.loop(), functools.partial(body, self, *args, **options)))

    wrapper = functools.wraps(body)(aclose if inspect.iscoroutinefunction(body) else close)
    wrapper._toolhand_closes = body  # type: ignore[attr-defined]
    return wrapper


def _mend_super(body: object, cls: type) -> None:
    """attrs makes a class anew to give it slots, and mends `super()` only in the methods that it can see."""
    if isinstance(body, FunctionType):
        for name, cell in zip(body.__code__.co_freevars, body.__closure__ or (), strict=True):
            if name == "__class__" and (old := cell.cell_contents) not in cls.__mro__ and old.__name__ == cls.__name__:
                cell.cell_contents = cls


def _inside_close(tool: Tool) -> bool:
    """Whether this is `super().close()`, or one of `close` and `aclose` calling the other."""
    return (job := RUNNING.get()) is not None and job is gate_of(tool).closer


def _closing(tool: Tool, loop: AbstractEventLoop | None, body: Callable[[], Any] | None) -> Flow[Any]:
    """Run `body` as the object's last action, on the thread where its methods made what it holds."""
    gate = gate_of(tool)
    if gate.closed or vars(tool).get("_toolhand_closed") == id(tool):
        return None
    last = Function(lambda: body and body(), name="close")
    last.is_async = inspect.iscoroutinefunction(body)
    last.belong_to(tool)
    closer = Job(last, {}, Mailbox(), loop)
    try:
        try:
            yield from closer.enter()
            at_home = gate.thread.started and not (gate.on_callers_thread or closer.home_is_held)
        except Conflict:  # a call hangs, and closing may be just what ends it
            closer.leave()
            at_home = False
        except UsageError:  # another thread closed it first
            return None
        gate.closed, gate.closer = True, closer
        if hasattr(type(tool), "__del__"):  # the collector drops the gate before it calls that
            vars(tool)["_toolhand_closed"] = id(tool)
        closer.start(inline=not at_home or sys.is_finalizing())  # at exit, other threads run no more
        if not closer.ended:
            yield closer.mailbox
    finally:
        closer.leave()
        if gate.closer is closer:
            gate.closer = None
            gate.thread.stop()
    if closer.error is not None:
        raise closer.error
    return closer.value
