import asyncio
import os
import subprocess
from contextlib import asynccontextmanager

import pytest
from programs import free_port, listening, need

# By default the server moves a history's tasks on at most 20 times a second.
QUICK = ["history.transferProcessorMaxPollRPS=2000", "system.enableActivityEagerExecution=true"]


@pytest.fixture(scope="session")
def address():
    port = free_port()
    command = [need("temporal"), "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    command += [word for setting in QUICK for word in ("--dynamic-config-value", setting)]
    with listening(command, port, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        yield f"127.0.0.1:{port}"


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)
    (tmp_path / "temporal.toml").touch()
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))


@pytest.fixture
def queue():
    return os.urandom(8).hex()


@pytest.fixture
def serving(address, queue):
    """`async with serving(agent) as client`: a worker in this process."""

    @asynccontextmanager
    async def serving(agent, **options):
        from toolhand.temporal import connect, make_worker

        client = await connect(address)
        async with make_worker(client, agent, queue=queue, **options):
            yield client

    return serving


@pytest.fixture
def remotely(serving, queue):
    """One run, to its end or first pause."""

    async def run(agent, prompt="Go", **options):
        from toolhand.temporal import start

        async with serving(agent) as client:
            return await (await start(client, prompt, queue=queue, **options)).result()

    return lambda *args, **options: asyncio.run(run(*args, **options))
