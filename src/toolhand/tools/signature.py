"""Look through partials, methods and decorators for a callable's name, docstring and parameters."""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable
from inspect import Parameter
from types import FunctionType, MethodType
from typing import Any

from toolhand.errors import UsageError
from toolhand.messages import Json
from toolhand.tools.convert import NO_DEFAULT, Array, Field, Record
from toolhand.tools.docstrings import Doc, read_docstring
from toolhand.tools.hints import NoJsonForm, Scope, Unusable, annotations_of, signature_of
from toolhand.tools.limits import limited
from toolhand.tools.marks import StandIn
from toolhand.tools.records import class_doc, field_scope, is_record, is_typed_dict, typed_dict_fields
from toolhand.tools.scalars import Rule
from toolhand.tools.schema import Compiler

_DOCUMENTED_TYPES = {cls.__name__: cls for cls in (str, int, float, bool, list, dict)}
_WRAP_IT = "wrap it in a function that takes JSON types"


def layers_of(target: Any) -> list[Any]:
    """The callable, then each callable that it passes its arguments to."""
    layers = [target]
    while len(layers) < 100:  # a mock makes up any attribute
        if isinstance(target, MethodType):
            target = target.__func__
        elif isinstance(target, functools.partial):
            target = target.func
        elif isinstance(target, type):
            break
        elif callable(wrapped := getattr(target, "__wrapped__", None)):
            target = wrapped
        elif isinstance(method := type(target).__call__, FunctionType):
            target = method
        else:
            break
        layers.append(target)
    return layers


def name_of(layers: list[Any]) -> str:
    for layer in layers:
        name = getattr(layer, "__name__", None)
        if isinstance(name, str) and name and name != "__call__":
            return "function" if name == "<lambda>" else name
        if isinstance(layer, MethodType):
            return type(layer.__self__).__name__
        if not isinstance(layer, functools.partial | StandIn) and not hasattr(layer, "__wrapped__"):
            break
    return type(layer).__name__


def doc_of(layers: list[Any]) -> Doc:
    """The first description found. A class's and its `__init__`'s or `__call__`'s parameters add up."""
    docs = []
    for layer in layers:
        if isinstance(layer, FunctionType):
            docs.append(read_docstring(layer.__doc__ or ""))
        elif isinstance(layer, type):
            docs.append(class_doc(layer))
            if isinstance(constructor := vars(layer).get("__init__"), FunctionType) and not is_record(layer):
                docs.append(read_docstring(constructor.__doc__ or ""))
        elif isinstance(layer, functools.partial):
            docs.append(read_docstring(vars(layer).get("__doc__") or ""))
        elif not isinstance(layer, StandIn):
            docs.append(read_docstring(inspect.getdoc(layer) or ""))  # a method inherits its docstring
    if getattr(layers[-1], "__name__", None) == "__call__":
        docs.insert(0, docs.pop())  # the method says what a call does, and the class what the object is
    if len(docs) == 1:
        return docs[0]
    return Doc(
        next((doc.description for doc in docs if doc.description), ""),
        {name: text for doc in docs[::-1] for name, text in doc.parameters.items()},
        {name: text for doc in docs[::-1] for name, text in doc.types.items()},
    )


def is_async(layers: list[Any]) -> bool:
    """Whether calling runs no code before it gives a coroutine or async generator. A plain wrapper might."""
    for layer in layers:
        if isinstance(layer, FunctionType):
            if layer.__code__.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
                return True
            return bool(layer.__dict__) and inspect.iscoroutinefunction(layer)
        if inspect.iscoroutinefunction(layer):
            return True
        if not isinstance(layer, MethodType | functools.partial | StandIn):
            return inspect.iscoroutinefunction(method := type(layer).__call__) or inspect.isasyncgenfunction(method)
    return False


def fixed_names(layers: list[Any]) -> set[str]:
    """Keywords that a partial has fixed. They are the program's: the model neither sees nor overrides them."""
    return {name for layer in layers if isinstance(layer, functools.partial) for name in layer.keywords}


class Signature:
    """The rule for a callable's arguments, and which of them go by position."""

    def __init__(self, layers: list[Any], doc: Doc, name: str) -> None:
        self._layers = layers
        self._doc = doc
        self._compiler = Compiler(handles=True)
        self._scope = Scope(_annotated_by(layers[-1]))
        self._leading: list[tuple[str, Any]] = []
        self._spread: str | None = None
        try:
            parameters = _parameters(layers)
        except (ValueError, TypeError) as error:
            raise UsageError(
                f"{name} cannot be a tool: its signature is unknown ({error}). {_WRAP_IT.capitalize()}."
            ) from None
        if parameters and _is_unbound(parameters[0], layers):
            raise UsageError(
                f"{name} cannot be a tool: its parameter {parameters[0].name!r} needs an object. "
                f"Pass the method of an instance, as in {layers[-1].__qualname__.split('.')[-2]}().{name}."
            )
        try:
            self.rule = self._record(parameters)
        except Unusable as problem:
            parameter, *fields = problem.path or ["?"]
            inside = f", in its field {'.'.join(fields)}," if fields else ""
            way_out = "Give it a default" if isinstance(problem, NoJsonForm) else "Define that name in its module"
            raise UsageError(
                f"{name} cannot be a tool: its parameter {parameter!r} has{inside} {problem.reason}. "
                f"{way_out}, fix the argument with functools.partial, or {_WRAP_IT}."
            ) from None
        self.by_position = bool(self._leading or self._spread)

    def positional(self, values: Json) -> list[Any]:
        """Move the arguments that go by position out of `values`."""
        spread = values.pop(self._spread, ()) if self._spread else ()
        count = len(self._leading)
        while count and not spread and self._leading[count - 1][0] not in values:
            count -= 1  # a builtin's last default may be only for show
        return [*(values.pop(name, default) for name, default in self._leading[:count]), *spread]

    def _record(self, parameters: list[Parameter]) -> Record:
        reserved = fixed_names(self._layers)
        by_position = _positional_count(parameters, self._layers)
        fields: list[Field] = []
        extra = None
        for index, parameter in enumerate(parameters):
            if parameter.kind is Parameter.VAR_KEYWORD:
                more, extra = self._keywords(parameter)
                fields += [field for field in more if field.name not in reserved]
            elif parameter.kind is Parameter.VAR_POSITIONAL:
                fields += self._rest(parameter)
            elif parameter.name not in reserved:
                if index < by_position:
                    self._leading.append((parameter.name, parameter.default))
                if field := self._field(parameter.name, parameter.annotation, parameter.default):
                    fields.append(field)
        if extra and (code := getattr(self._scope.owner, "__code__", None)):
            # `self`, an argument that a partial gave and a parameter that is not offered are no free keywords.
            reserved.update(code.co_varnames[code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount])
        if extra:
            reserved.update(found.name for found in parameters if found.kind is not Parameter.VAR_KEYWORD)
        return Record(fields, extra, reserved=frozenset(reserved))

    def _field(self, name: str, annotation: Any, default: Any) -> Field | None:
        if annotation is Parameter.empty and name in self._doc.types:
            annotation = _DOCUMENTED_TYPES.get(self._doc.types[name], annotation)
        source = self._layers[-1]
        scope = (
            field_scope(source, name, self._scope) if self._scope.owner is source and is_record(source) else self._scope
        )
        return self._compiler.field(name, annotation, default, scope, self._doc.parameters.get(name))

    def _unpacked(self, parameter: Parameter) -> tuple[Any, bool]:
        """The annotation of `*args` or `**kwargs`, and whether it is of the whole rather than of each value."""
        try:
            annotation = self._scope.resolve(parameter.annotation)
        except Unusable as problem:
            problem.path.insert(0, parameter.name)
            raise
        if getattr(typing.get_origin(annotation), "_name", None) == "Unpack":
            whole = typing.get_args(annotation)[0]
            return (Any, False) if isinstance(whole, typing.TypeVarTuple) else (whole, True)
        if isinstance(annotation, typing.ParamSpecArgs | typing.ParamSpecKwargs):
            return Any, False
        return annotation, getattr(annotation, "__unpacked__", False)

    def _rest(self, parameter: Parameter) -> list[Field]:
        annotation, whole = self._unpacked(parameter)
        description = self._doc.parameters.get(parameter.name)
        field = self._compiler.field(parameter.name, annotation, NO_DEFAULT, self._scope, description)
        assert field
        field.rule = field.rule if whole else Array(field.rule)
        field.required = field.rule.distance([]) != 0
        self._spread = parameter.name
        return [field]

    def _keywords(self, parameter: Parameter) -> tuple[list[Field], Rule | None]:
        annotation, whole = self._unpacked(parameter)
        cls = typing.get_origin(annotation) or annotation
        if whole and is_typed_dict(cls):
            variables = self._compiler.variables(cls, typing.get_args(annotation), self._scope)
            fields, extra = typed_dict_fields(cls, Scope(cls, variables, self._scope), self._compiler)
            for field in fields:
                field.description = field.description or self._doc.parameters.get(field.name)
            return fields, extra
        free = self._compiler.field(parameter.name, annotation, NO_DEFAULT, self._scope, None)
        assert free
        return [], limited(free.rule, filter(None, [self._doc.parameters.get(parameter.name)]))


def _annotated_by(source: Any) -> Any:
    """The function or class in whose surroundings the annotations were written."""
    if isinstance(source, type) and not is_record(source):
        constructors = (getattr(source, name) for name in ("__init__", "__new__"))
        return next((found for found in constructors if isinstance(found, FunctionType)), source)
    return source


def _parameters(layers: list[Any]) -> list[Parameter]:
    parameters = list(signature_of(next(x for x in layers if not isinstance(x, StandIn))).parameters.values())
    dispatcher = _dispatcher(layers)
    if dispatcher and parameters:
        if parameters[0].name in ("self", "cls"):  # a bound `singledispatchmethod` still shows it
            del parameters[0]
        if parameters[0].annotation is not Parameter.empty:
            kinds = (parameters[0].annotation, *(cls for cls in dispatcher.registry if cls is not object))
            parameters[0] = parameters[0].replace(annotation=typing.Union[kinds])  # noqa: UP007
    return parameters


def _dispatcher(layers: list[Any]) -> Any:
    for layer in layers[:-1]:
        if register := getattr(layer, "register", None):
            found = getattr(getattr(register, "__self__", None), "dispatcher", layer)
            if hasattr(found, "registry") and hasattr(found, "dispatch"):
                return found
    return None


def _positional_count(parameters: list[Parameter], layers: list[Any]) -> int:
    """How many leading parameters cannot go by keyword."""
    kinds = [parameter.kind for parameter in parameters]
    wrappers = [layer.__code__ for layer in layers[:-1] if isinstance(layer, FunctionType)]
    if Parameter.VAR_POSITIONAL in kinds or any(not code.co_flags & inspect.CO_VARKEYWORDS for code in wrappers):
        return kinds.count(Parameter.POSITIONAL_ONLY) + kinds.count(Parameter.POSITIONAL_OR_KEYWORD)
    return kinds.count(Parameter.POSITIONAL_ONLY) or (1 if _dispatcher(layers) else 0)


def _is_unbound(first: Parameter, layers: list[Any]) -> bool:
    if first.name not in ("self", "cls") or first.annotation is not Parameter.empty:
        return False
    if any(isinstance(layer, MethodType) for layer in layers) or not isinstance(layers[-1], FunctionType):
        return False
    return first.name == "self" and "." in layers[-1].__qualname__.rpartition("<locals>.")[2]


def check_keywords(target: Callable[..., Any], schema: Json, name: str) -> None:
    """Refuse a ready schema whose properties the callable cannot take as keywords."""
    try:
        signature = signature_of(target)
    except (ValueError, TypeError):
        return  # a builtin may take them all the same
    names = dict.fromkeys([*schema.get("properties", ()), *schema.get("required", ())])
    try:
        (signature.bind if "properties" in schema else signature.bind_partial)(**names)
    except TypeError as error:
        raise UsageError(
            f"{name} cannot take the properties of `parameters` as keywords: {error}. "
            "Make the two agree, or let it take **kwargs."
        ) from None


def result_type(callable: Any) -> Any:
    """The return annotation, or `Any`. Raises `Unusable` if it cannot be evaluated."""
    owner = _annotated_by(layers_of(callable)[-1])
    found = annotations_of(owner) if inspect.isfunction(owner) else {}
    return Scope(owner).resolve(found.get("return", Any))
