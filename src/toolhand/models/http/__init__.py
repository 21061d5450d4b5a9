"""Moving bytes over kept connections: urllib3 for sync callers and aiohttp for async ones, each loaded on first use."""

from __future__ import annotations

import os
from collections.abc import Awaitable
from functools import cache, cached_property
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import urlsplit

from toolhand.effects import Effect
from toolhand.errors import ModelError, UsageError

if TYPE_CHECKING:
    from ssl import SSLContext

CHUNK = 2**18
CONNECT_TIMEOUT = 10.0
LINGER = 0.25  # how long a server may take to end a body whose last event has come


class Dropped(ModelError):
    """A connection that was open has broken."""


class Route:
    """Where requests go, and how. `timeout` bounds each silence."""

    def __init__(self, url: str, headers: dict[str, str], timeout: float) -> None:
        self.url, self.headers, self.timeout = url, headers, timeout
        self.connect_timeout = min(timeout, CONNECT_TIMEOUT)
        self.memo: dict[str, Any] = {}  # for each client's own form of the above

    @cached_property
    def proxy(self) -> str | None:
        """The proxy that the environment names for this address."""
        if not any(name.lower().endswith("_proxy") for name in os.environ):
            return None  # and spare the cold start an import
        from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

        address, proxies = urlsplit(self.url), getproxies_environment()
        if address.hostname in ("localhost", "127.0.0.1", "::1") or proxy_bypass_environment(address.netloc, proxies):
            return None
        proxy = proxies.get(address.scheme) or proxies.get("all")
        return proxy if not proxy or "://" in proxy else f"http://{proxy}"

    @property
    def tls(self) -> SSLContext | None:
        names = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
        return _trusting(next(filter(None, map(os.environ.get, names)), None)) if self.url[:6] == "https:" else None

    def failure(self, error: BaseException, *, timed_out: bool, connected: bool) -> ModelError:
        address = urlsplit(self.url)
        site = f"{address.scheme}://{address.netloc}"
        while cause := error.__cause__:  # the system's own words are the clearest
            error = cause
        why = "timed out" if timed_out else getattr(error, "message", None) or str(error) or type(error).__name__
        if "CERTIFICATE_VERIFY_FAILED" in why:
            way_out = "If you trust who signed it, name their certificate in SSL_CERT_FILE."
            return ModelError(f"The certificate of {site} was refused ({why}). {way_out}", kind="tls")
        if not connected:
            via = " through the environment's proxy" if self.proxy else ""
            problem = f"Cannot reach {site}{via} ({why}). Check that the server is running, and that base_url is right."
        elif timed_out:
            problem = f"{site} sent nothing for {self.timeout:g} s. If the model needs longer, raise timeout."
        else:
            problem = f"The connection to {site} broke before the reply was whole ({why})."
            return Dropped(problem, kind="connection")
        return ModelError(problem, kind="timeout" if timed_out else "connection")


class Response(Effect, Protocol):
    """A reply whose head has come. As an effect it gives the next bytes of the body, and b"" at its end."""

    status: int

    @property
    def ended(self) -> bool: ...

    def header(self, name: str) -> str: ...

    def rest(self) -> Effect:
        """Wait briefly for the body's end, so that the connection can be kept."""

    def close(self) -> None:
        """Keep the connection if the body was read to its end, else close it."""


class Post:
    """Sends a request. Its outcome is a `Response`, or a `ModelError`."""

    __slots__ = ("body", "route")

    def __init__(self, route: Route, body: bytes) -> None:
        self.route, self.body = route, body

    def block(self) -> Any:
        return _client("sync").post(self.route, self.body)

    def wait(self) -> Awaitable[Any]:
        response: Awaitable[Response] = _client("aio").post(self.route, self.body)
        return response


@cache
def _trusting(bundle: str | None) -> SSLContext:
    import ssl

    try:
        return ssl.create_default_context(cafile=bundle)
    except OSError as error:
        raise UsageError(f"Cannot read the certificates in {bundle}, which the environment names: {error}.") from None


@cache
def _client(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")
