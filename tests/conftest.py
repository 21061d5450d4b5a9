import asyncio
import os
import signal

import pytest
from formats.anthropic import AnthropicFormat
from formats.chat import TypedChatFormat
from formats.gemini import GeminiFormat
from formats.responses import ResponsesFormat
from hypothesis import settings
from programs import Postgres
from scripted import Server

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("quick")
# A shell's background job starts with Ctrl-C ignored, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    """No test may reach a vendor with the keys of whoever runs it."""
    for name in list(os.environ):
        if name.endswith("_API_KEY") or name in ("TOOLHAND_MODEL", "PYTEST_ADDOPTS"):
            monkeypatch.delenv(name)


@pytest.fixture
def server():
    server = Server()
    yield server
    server.stop()
    assert not server.refused


FORMATS = [TypedChatFormat, ResponsesFormat, AnthropicFormat, GeminiFormat]


@pytest.fixture
def servers():
    """A server of each format, by the format's name."""
    started = {format.name: Server(format()) for format in FORMATS}
    yield started
    for server in started.values():
        server.stop()
    assert not [why for server in started.values() for why in server.refused]


@pytest.fixture(params=[format.name for format in FORMATS])
def vendor(request, servers):
    """`server`, in each of the four formats."""
    return servers[request.param]


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """The URL of an empty database. It is dropped afterwards, along with any connections to it."""
    name = postgres.create_database()
    yield postgres.url(name)
    postgres.drop_database(name)


def run(runner, prompt, **options):
    return runner.run(prompt, **options)


def arun(runner, prompt, **options):
    return asyncio.run(runner.arun(prompt, **options))


def stream(runner, prompt, **options):
    pieces = runner.stream(prompt, **options)
    assert "".join(pieces).endswith(pieces.result.text)
    return pieces.result


def astream(runner, prompt, **options):
    async def read():
        pieces = runner.astream(prompt, **options)
        assert "".join([piece async for piece in pieces]).endswith(pieces.result.text)
        return pieces.result

    return asyncio.run(read())


@pytest.fixture
def styles():
    return [run, arun, stream, astream]


@pytest.fixture(params=[run, arun, stream, astream])
def go(request):
    """`go(agent_or_conversation, prompt)`, in each of the four call styles."""
    return request.param
