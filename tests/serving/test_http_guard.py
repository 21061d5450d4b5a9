import asyncio
import http.client
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing, suppress

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from serving.served_endpoint import serving

from toolhand import UsageError
from toolhand.serving.address import Address, parse_address
from toolhand.serving.asgi import send_json
from toolhand.serving.guard import Guard
from toolhand.serving.runner import listen


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    monkeypatch.delenv("TOOLHAND_TOKEN", raising=False)
    monkeypatch.delenv("TOOLHAND_ALLOWED_HOSTS", raising=False)


async def measure(scope, receive, send):
    if scope["type"] == "http":
        await send_json(send, len((await receive())["body"]))


def test_an_address_is_on_loopback_unless_it_says_otherwise():
    assert [*map(parse_address, ["0", "[::1]:80", "Box:65535"])] == [("127.0.0.1", 0), ("::1", 80), ("box", 65535)]


@pytest.mark.parametrize("text", ["", ":80", "65536", "-1", "::1:80", "[1.2.3.4]:80", "host", "http://a:1", "80\n"])
def test_a_bad_address_is_explained(text):
    with pytest.raises(UsageError, match="HOST:PORT"):
        parse_address(text)


@given(st.ip_addresses(), st.integers(0, 65535), st.text("[]:.1a%"))
def test_an_address_reads_back_as_it_prints(ip, port, text):
    assert parse_address(str(Address(str(ip), port))) == (str(ip), port)
    with suppress(UsageError):
        assert parse_address(str(parse_address(text))) == parse_address(text)


def test_the_token_is_needed(monkeypatch):
    monkeypatch.setenv("TOOLHAND_TOKEN", "secret")
    with serving(Guard(measure)) as url, httpx.Client() as client:
        given = [b"Bearer secret", b"bearer secret", b"Bearer secre", b"Basic secret", b"Bearer \xff", b""]
        assert [client.get(url, headers={"authorization": v}).status_code for v in given] == [200, 200] + [401] * 4


def test_host_and_origin_are_checked_even_with_a_token(monkeypatch):
    monkeypatch.setenv("TOOLHAND_ALLOWED_HOSTS", "a.test, b.test")
    guard = Guard(measure, token="t", hosts=["C.test"])
    with serving(guard) as url, httpx.Client(headers={"authorization": "Bearer t"}) as client:
        for header, good, bad in [
            ("host", ["localhost:1", "[::1]:1", "b.test", "c.TEST:8"], ["d.test", "localhost.d.test", "a.test@d", ""]),
            ("origin", [url, "https://a.test"], ["null", "http://d.test", "http://127.0.0.1:1", ""]),
        ]:
            statuses = [client.get(url, headers={header: value}).status_code for value in good + bad]
            assert statuses == [200] * len(good) + [403] * len(bad)


def test_a_large_body_is_refused_before_it_ends():
    with serving(Guard(measure, max_body=10)) as url:
        assert httpx.post(url, content=iter([b"12345", b"67890"])).json() == 10
        for header, start in [
            (("content-length", "11"), b""),
            (("transfer-encoding", "chunked"), b"b\r\n12345678901\r\n"),
        ]:
            with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)) as connection:
                connection.putrequest("POST", "/")
                connection.putheader(*header)
                connection.endheaders(start)
                assert connection.getresponse().status == 413


def test_another_address_needs_a_token():
    with pytest.raises(UsageError, match="TOOLHAND_TOKEN"):
        listen("0.0.0.0:0")
    in_memory = httpx.AsyncClient(transport=httpx.ASGITransport(Guard(measure)))
    assert asyncio.run(in_memory.get("http://192.0.2.1/")).json()["error"]["code"] == "token_needed"


def test_a_port_in_use_is_explained():
    with listen("0") as taken, pytest.raises(UsageError, match="in use"):
        listen(str(taken.getsockname()[1]))


def test_connections_send_with_no_delay():
    async def main():
        accepted = asyncio.Queue()
        async with await asyncio.start_server(
            lambda _, writer: accepted.put_nowait(writer), sock=listen("0")
        ) as server:
            with socket.create_connection(server.sockets[0].getsockname()), closing(await accepted.get()) as writer:
                return writer.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)

    assert asyncio.run(main())


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_server_cleanly(number):
    code = "from toolhand.serving import openai, runner; runner.run(openai.app(print), '0', path='/v1'); print('end')"
    with subprocess.Popen([sys.executable, "-c", code], stdout=-1, stderr=-1, text=True) as process:
        try:
            assert httpx.get(process.stderr.readline().split()[-1] + "/models", timeout=60).status_code == 200
        finally:
            process.send_signal(number)
        assert (*process.communicate(timeout=60), process.returncode) == ("end\n", "", 0)
