"""`Model`: a name and its settings, checked, and the back end that they lead to."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import msgspec

from toolhand.effects import Blocking, Flow
from toolhand.errors import ModelError, UsageError
from toolhand.messages import Assistant
from toolhand.models.remote import Remote
from toolhand.models.request import Hear, Request, Settings
from toolhand.models.target import locate
from toolhand.models.vendors import VENDORS, Format, default_model

if TYPE_CHECKING:
    from toolhand.drivers.harness import Harness

LOCAL_WINDOW = 8192


class Options(TypedDict, total=False):
    """`Settings`, as keyword arguments."""

    max_tokens: int | None
    temperature: float | None
    reasoning: str | None
    context_window: int | None
    timeout: float | None
    retries: int | None
    requests_per_minute: float | None
    headers: Mapping[str, str] | None
    extra: Mapping[str, Any] | None


class Model:
    """`Model("vendor:name")`, `Model("local")` or `Model(name, base_url=...)`. Agents and threads can share one."""

    harness: Harness | None = None  # only test doubles have one

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        format: Format | None = None,
        **settings: Unpack[Options],
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise UsageError('A model is a Model, or a name such as "local" or "openai:gpt-6-luna".')
        if not isinstance(api_key, str | None):
            raise UsageError(f"api_key is text, not {type(api_key).__name__}.")
        self.name = name = name.strip()
        self.settings = _check(settings)
        self.window = self.settings.context_window
        self.takes_tools = True  # until its server says otherwise
        prefix, _, source = name.partition(":")
        if prefix == "local" and base_url is None:
            from toolhand.models.local import LocalModel

            self.window = self.window or LOCAL_WINDOW
            self._backend: Remote | _Local = _Local(LocalModel(source, self.settings))
        else:
            self._backend = Remote(*locate(name, base_url, api_key, format, self.settings))

    def ask(self, request: Request, hear: Hear) -> Flow[Assistant]:
        """The flow of one question. `hear` gets the reply's parts as they arrive."""
        return self._backend.ask(request, hear)

    @property
    def provider(self) -> str:
        """The vendor in its name, or else the one whose format its server speaks."""
        prefix = self.name.partition(":")[0]
        if prefix in VENDORS or not isinstance(backend := getattr(self, "_backend", None), Remote):
            return prefix
        return backend.format.partition("-")[0]

    def _toolhand_secrets(self) -> list[str]:
        """What must not be written down."""
        return [*backend.secrets] if isinstance(backend := getattr(self, "_backend", None), Remote) else []

    def __repr__(self) -> str:
        return f"Model({self.name!r})"


def as_model(given: Model | str | None) -> Model:
    return given if isinstance(given, Model) else Model(default_model() if given is None else given)


class _Local:
    """Drives a model on this machine, whose every step blocks."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def ask(self, request: Request, hear: Hear) -> Flow[Assistant]:
        pieces = self._model.generate(request)
        step = Blocking(partial(next, pieces, None))
        try:
            while isinstance(piece := (yield step), str):
                if piece:
                    yield from hear([piece])
        finally:
            if not pieces.gi_running:  # else a worker is inside a step, and the generator closes once that drops it
                pieces.close()
        if not isinstance(piece, Assistant):
            raise ModelError("The local model stopped with no reply.")
        return piece


def _check(given: Mapping[str, Any]) -> Settings:
    if unknown := given.keys() - set(Settings.__struct_fields__):
        raise UsageError(
            f"Model has no setting {min(unknown)!r}. It has {', '.join(Settings.__struct_fields__)}; "
            "put a vendor's own fields in extra={...}."
        )
    values = {key: value for key, value in given.items() if value is not None}
    try:
        settings = msgspec.convert(values, Settings) if values else Settings()
        msgspec.json.encode(settings.extra)
    except (msgspec.ValidationError, TypeError) as error:
        raise UsageError(f"A model's setting is wrong: {error}.") from None
    for key, value in values.items():
        may_be_zero = key in ("retries", "temperature")
        if isinstance(value, int | float) and not (math.isfinite(value) and (value >= 0 if may_be_zero else value > 0)):
            raise UsageError(f"{key} must be {'0 or more' if may_be_zero else 'above 0'}, not {value}.")
    return settings
