"""HTTP for the sync API, on urllib3."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache
from typing import Any, NoReturn
from urllib.parse import unquote

import urllib3
from urllib3.exceptions import (
    ConnectTimeoutError,
    HTTPError,
    NewConnectionError,
    ProtocolError,
    ReadTimeoutError,
)

from toolhand.effects import Blocking, Effect
from toolhand.models.http import CHUNK, LINGER, Route

KEPT_CONNECTIONS = 128  # for each host; more may be open at once


@cache
def _pools(proxy: str | None) -> urllib3.PoolManager:
    if proxy is None:
        return urllib3.PoolManager(num_pools=32, maxsize=KEPT_CONNECTIONS)
    login = urllib3.util.parse_url(proxy).auth
    headers = urllib3.make_headers(proxy_basic_auth=unquote(login)) if login else None
    return urllib3.ProxyManager(proxy, num_pools=32, maxsize=KEPT_CONNECTIONS, proxy_headers=headers)


def _prepare(route: Route) -> tuple[int, Any, str, urllib3.Timeout]:
    pools, url = _pools(route.proxy), urllib3.util.parse_url(route.url)
    timeout = urllib3.Timeout(connect=route.connect_timeout, read=route.timeout)
    target = route.url if route.proxy and url.scheme == "http" else url.request_uri
    return os.getpid(), pools.connection_from_url(route.url, {"ssl_context": route.tls}), target, timeout


def post(route: Route, body: bytes | None, method: str = "POST") -> Reply:
    try:
        prepared = route.memo.get("sync")
        if prepared is None or prepared[0] != os.getpid():  # a forked child must not share its parent's sockets
            prepared = route.memo["sync"] = _prepare(route)
        _, pool, target, timeout = prepared
        response = pool.urlopen(
            method,
            target,
            body,
            route.headers,
            retries=False,
            redirect=False,
            assert_same_host=False,
            timeout=timeout,
            preload_content=False,
        )
    except (HTTPError, OSError) as error:
        _fail(route, error)
    return Reply(route, response)


def _fail(route: Route, error: Exception, *, connected: bool = False) -> NoReturn:
    timed_out = isinstance(error, ReadTimeoutError | ConnectTimeoutError) and not isinstance(error, NewConnectionError)
    connected = connected or isinstance(error, ReadTimeoutError | ProtocolError)
    raise route.failure(error, timed_out=timed_out, connected=connected) from None


class Reply:
    __slots__ = ("_response", "_route", "ended", "status")

    def __init__(self, route: Route, response: urllib3.HTTPResponse) -> None:
        self._route, self._response = route, response
        self.status = response.status
        self.ended = False

    def header(self, name: str) -> str:
        return self._response.headers.get(name, "")

    def block(self) -> bytes:
        response = self._response
        try:
            chunk = response.read1(CHUNK, decode_content="content-encoding" in response.headers)
        except (HTTPError, OSError) as error:
            _fail(self._route, error, connected=True)
        self.ended = not chunk or (response.length_remaining == 0 and "content-encoding" not in response.headers)
        return chunk

    def rest(self) -> Effect:
        return Blocking(self._linger)

    def _linger(self) -> None:
        if (connection := self._response.connection) and connection.sock:
            connection.sock.settimeout(LINGER)  # urllib3 sets it again for each request
            with suppress(HTTPError, OSError):
                self.ended = not self._response.read1(CHUNK)

    def close(self) -> None:
        if not self.ended:
            self._response.close()
        self._response.release_conn()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pools.cache_clear)
