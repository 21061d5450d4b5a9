import sys

import pytest
from frameworks import WholeFormat
from scripted import Server

reached = []  # lists that want to hear of each host that is looked up or connected to


def listen(event, arguments):
    if reached and event == "socket.getaddrinfo":
        reached[-1].append(arguments[0])
    elif reached and event == "socket.connect" and isinstance(arguments[1], tuple):
        reached[-1].append(arguments[1][0])


@pytest.fixture(scope="session")
def listening():
    sys.addaudithook(listen)


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch, listening):
    """The frameworks are imported inside tests, so they see these. A test fails if it leaves loopback."""
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    for name in ("OPENAI_AGENTS_DISABLE_TRACING", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    reached.append([])
    yield
    assert set(reached.pop()) <= {"127.0.0.1", b"127.0.0.1"}


@pytest.fixture
def server():
    server = Server(WholeFormat())
    yield server
    server.stop()
    assert not server.refused
