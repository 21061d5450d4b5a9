"""Runs a second on Temporal's development server, with one worker process and with two.

A run is two model requests and the action between them. The server has its default settings and shares the machine
with the workers. The row's own columns are the client's, with two workers.
"""

import asyncio
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from importlib.util import find_spec
from multiprocessing import get_context

from benchmarks.row import Call, Row, Say, Skip, Trial, cue

AT_ONCE = 32


def pay(order: int) -> str:
    return cue("paid")


@contextmanager
def server():
    if not (find_spec("temporalio") and shutil.which("temporal")):
        raise Skip("needs the temporal extra, and the program temporal on PATH")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.1)
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()


def work(address: str, queue: str, url: str, ready) -> None:
    from toolhand import Agent, Model
    from toolhand.temporal import connect, make_worker

    async def serve():
        async with make_worker(await connect(address), Agent(Model("bench", base_url=url), [pay]), queue=queue):
            ready.release()
            await asyncio.Event().wait()

    asyncio.run(serve())


async def runs(trial: Trial, address: str, queue: str) -> None:
    from toolhand.temporal import connect, start

    client, places = await connect(address), asyncio.Semaphore(AT_ONCE)

    async def one():
        async with places:
            result = await (await start(client, cue("pay"), queue=queue)).result()
        trial.check((result.text, len(result.sources)), ("Paid.", 1))

    await asyncio.gather(*(one() for _ in range(4)))  # the workers' first requests pay for imports
    with trial.timed():
        await asyncio.gather(*(one() for _ in range(trial.size)))


def throughput(trial: Trial) -> None:
    context = get_context("spawn")
    with server() as address:
        for count, queue in (1, "1 worker"), (2, "2 workers"):
            ready = context.Semaphore(0)
            workers = [context.Process(target=work, args=(address, queue, trial.url, ready)) for _ in range(count)]
            for worker in workers:
                worker.start()
            try:
                trial.check([ready.acquire(timeout=60) for _ in workers], [True] * count)
                asyncio.run(runs(trial, address, queue))
            finally:
                for worker in workers:
                    worker.kill()
                    worker.join()
            trial.note(f"runs/s, {queue}", trial.size / trial.figures["wall"])


SCRIPT = {"pay": Call("pay", {"order": 7}), "paid": Say(["Paid."])}
ROWS = [Row("temporal", throughput, sizes=(20, 200), step="run", script=lambda size: SCRIPT)]
