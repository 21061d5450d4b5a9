"""`Function`: any callable as a tool."""

from __future__ import annotations

import builtins
import copy
import functools
import inspect
from collections.abc import Callable
from types import AsyncGeneratorType, FunctionType, GeneratorType
from typing import Any

from msgspec.structs import replace

from toolhand.drivers import aio, sync
from toolhand.engine.journal import Pace
from toolhand.errors import UsageError
from toolhand.messages import Json
from toolhand.tools import job, signature
from toolhand.tools.arguments import read_arguments, unwrap
from toolhand.tools.convert import convert
from toolhand.tools.docstrings import Doc
from toolhand.tools.frameworks import framework_of, load
from toolhand.tools.gate import Gate, Gated, gate_of
from toolhand.tools.marks import Mark, Marked, StandIn, mark_of
from toolhand.tools.opaque import restored
from toolhand.tools.pydantic_types import is_pydantic_class
from toolhand.tools.ready import Validated
from toolhand.tools.scalars import Rule
from toolhand.tools.schema import Shape, schema_of

_ACTION = Mark()


class Function(StandIn):
    """A callable with the name, description and JSON Schema that a model needs to call it.

    Args:
        callable: A function, method, partial, class or callable object, sync or async; or another framework's tool.
        name: Replaces the callable's own.
        description: Replaces the docstring.
        parameters: A JSON Schema to use in place of the derived one. The callable gets plain values as keywords.
    """

    name: str
    description: str
    parameters: Json
    mark: Mark
    is_async: bool
    callable: Callable[..., Any]
    owner: object = None  # what is closed when an agent is
    gate: Gate | None = None
    async_twin: Function | None = None  # takes its place under the async API
    built_in = False  # toolhand added it, and its result is not the run's output
    nests = False  # it runs an agent, whose own journal makes it safe to start again
    is_quick = False  # its last call on a worker thread ended at once
    least_mark: Mark | None = None  # the approval and timeout that its own framework asks for, which outlast marking
    _rule: Rule
    _positional: Callable[[Json], list[Any]] | None = None
    _model: Shape | None = None

    def __init__(
        self,
        callable: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        parameters: Json | None = None,
    ) -> None:
        if type(callable) is not FunctionType:
            callable = _adopted(callable) or callable
        if not builtins.callable(callable):
            raise UsageError(f"A tool must be callable, and this {type(callable).__name__} is not. Pass the function.")
        if name is not None and not (isinstance(name, str) and name.strip()):
            raise UsageError(f"A tool's name must be text that is not empty, not {name!r}.")
        if description is not None and not isinstance(description, str):
            raise UsageError(f"A tool's description must be text, not {type(description).__name__}.")
        if isinstance(callable, Function):
            self.__dict__.update(callable.__dict__)
            self.name = name or self.name
        else:
            layers = signature.layers_of(callable)
            doc = signature.doc_of(layers)
            self.callable = callable
            self.name = name or signature.name_of(layers)
            self.description = doc.description
            self.mark = mark_of(callable) or _ACTION
            self.is_async = signature.is_async(layers)
            for layer in layers:
                if isinstance(owner := getattr(layer, "__self__", None), Gated):
                    self.belong_to(owner)
            if parameters is None:
                self._derive(layers, doc)
        if description is not None:
            self.description = description
        if parameters is not None:
            self._rule, self._positional, self._model = Validated(parameters), None, None
            self.parameters = schema_of(self._rule)
            signature.check_keywords(self.callable, self.parameters, self.name)

    def _derive(self, layers: list[Any], doc: Doc) -> None:
        *outer, source = layers
        if is_pydantic_class(source) and all(isinstance(layer, StandIn) for layer in outer):
            shape = Shape(source)  # its signature shows neither validators nor all aliases
            if "properties" in shape.schema:
                self._model = shape
                self.parameters = {key: value for key, value in shape.schema.items() if key != "description"}
                return
        found = signature.Signature(layers, doc, self.name)
        self._rule = found.rule
        self._positional = found.positional if found.by_position else None
        self.parameters = schema_of(found.rule)

    def bind(self, arguments: Json, held: set[int] | None = None) -> Callable[[], Any]:
        """Validate and convert the arguments, or raise `ArgumentError`. The result runs the call.

        It gives an awaitable if the callable does, and drains a generator into a list. `held` has the ids of the
        arguments that came by handle.
        """
        if self._model:
            built = self._model.convert(arguments)
            return lambda: built
        values = convert(self._rule, arguments)
        if held:
            values = restored(values, arguments, held)
        positional = self._positional(values) if self._positional else []
        return functools.partial(_run_async if self.is_async else _run, self.callable, positional, values)

    def call(self, arguments: Json | str) -> Any:
        """Run with arguments as a model gives them, and wait for the result."""
        return sync.perform(job.call(self, unwrap(read_arguments(arguments), self.name, self.parameters), None))

    async def acall(self, arguments: Json | str) -> Any:
        """Like `call`. A plain function runs off the event loop."""
        given = unwrap(read_arguments(arguments), self.name, self.parameters)
        return await aio.perform(job.call(self, given, aio.loop()))

    @property
    def pace(self) -> Pace:
        if not self.mark.reads:
            return "action"
        return "overlap" if self.is_async or self.mark.parallel else "serial"

    def belong_to(self, owner: Gated, name: str = "") -> None:
        """Make this one of an object's tools, which wait for each other and close together."""
        self.owner, self.gate = owner, gate_of(owner)
        if self.mark is _ACTION:  # an override that is not marked again is what the method that it overrides was
            name = name or getattr(self.callable, "__name__", "")
            self.mark = next(filter(None, (mark_of(vars(cls).get(name)) for cls in type(owner).__mro__)), _ACTION)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.callable(*args, **kwargs)

    def __repr__(self) -> str:
        return f"Function({self.name!r})"

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        return self.callable

    def _with_mark(self, mark: Mark) -> Function:
        marked = copy.copy(self)
        if least := self.least_mark:
            timeout = mark.timeout or least.timeout
            confirmed = Mark(confirm=True, idempotent=mark.idempotent)
            mark = replace(confirmed if least.confirm else mark, timeout=timeout)
        marked.mark = mark
        return marked

    @property
    def _toolhand_mark(self) -> Mark:
        return self.mark


def _adopted(target: Any) -> Function | None:
    """Another framework's tool as one of ours, with the mark that it was given."""
    tool = target.__wrapped__ if isinstance(target, Marked) else target
    if not (framework := framework_of(tool)):
        return None
    function: Function = load(framework).adopt(tool)
    return function if tool is target else function._with_mark(target._toolhand_mark)


def _run(target: Callable[..., Any], positional: list[Any], keywords: Json) -> Any:
    value = target(*positional, **keywords)
    if type(value) is GeneratorType:
        return list(value)
    if type(value) is AsyncGeneratorType or hasattr(type(value), "__await__"):
        return _finish(value)
    return value


async def _run_async(target: Callable[..., Any], positional: list[Any], keywords: Json) -> Any:
    return await _finish(target(*positional, **keywords))


async def _finish(value: Any) -> Any:
    while inspect.isawaitable(value):
        value = await value
    if type(value) is AsyncGeneratorType:
        return [item async for item in value]
    return list(value) if type(value) is GeneratorType else value
