"""What keeping a conversation costs: a step in SQLite beside LangGraph's checkpointer, and runs a second in Postgres.

A step is one model reply and the action that it calls. Its stored cost is the wall time of a run with the store, less
that of the same run with none, each the best of three. So the model drops out: toolhand's is the scripted server, and
LangGraph's is a function. Both files are in the temporary folder, in WAL mode with synchronous=FULL, and are made by
an earlier, untimed run. Bytes are what the timed run adds to the closed file. The row's own columns are
toolhand's last stored run, and its `net` is a little low, since it takes off the bytes of every round.
"""

import asyncio
import os
import resource
from contextlib import ExitStack, closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter, process_time

from benchmarks.row import MAXRSS_UNIT, Row, Skip, Trial, cue
from benchmarks.rows.calls import ANSWER, check, script, turn_page

ROUNDS = 3
AT_ONCE = 16  # runs in each worker


def processes(count: int):
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    return ProcessPoolExecutor(count, get_context("spawn"))


def toolhand_run(trial: Trial, path: Path | None, steps: int) -> float:
    with trial.agent([turn_page], max_calls=trial.size, store=path) as agent:
        agent.conversations(1)  # opens the file
        with trial.timed():
            result = agent.run(cue(trial.size - steps))
    check(trial, result, steps)
    return trial.figures["wall"]


def langgraph_run(trial: Trial, path: Path | None, steps: int) -> float:
    os.environ["LANGSMITH_TRACING_V2"] = "false"
    import sqlite3

    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    def model(state):
        if (number := len(state["messages"]) // 2) == steps:
            return {"messages": [AIMessage(ANSWER)]}
        call = {"name": "turn_page", "args": {"number": number}, "id": f"call_{number}"}
        return {"messages": [AIMessage("", tool_calls=[call])]}

    graph = StateGraph(MessagesState).add_node("model", model).add_node("tools", ToolNode([turn_page]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    with ExitStack() as stack:
        saver = None
        if path:
            connection = stack.enter_context(closing(sqlite3.connect(path, check_same_thread=False)))
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")  # as toolhand has them
            saver = SqliteSaver(connection)
            saver.setup()
        loop = graph.compile(checkpointer=saver)
        config = {"configurable": {"thread_id": f"steps-{steps}"}, "recursion_limit": 2 * steps + 10}
        with trial.timed():
            state = loop.invoke({"messages": [("user", cue(0))]}, config, durability="sync" if path else None)
    trial.check([message.content for message in state["messages"][2::2]], [*map(turn_page, range(steps))])
    trial.check(state["messages"][-1].content, ANSWER)
    return trial.figures["wall"]


def stored_cost(run, trial: Trial) -> tuple[float, float]:
    """Seconds and bytes for each step. It leaves the figures of a stored run in `trial`."""
    from tempfile import TemporaryDirectory

    bare, stored = [], []
    for _ in range(ROUNDS):
        with TemporaryDirectory() as folder:
            path = Path(folder, "bench.db")
            run(trial, path, 1)
            before = path.stat().st_size
            bare.append(run(trial, None, trial.size))
            stored.append(run(trial, path, trial.size))
            trial.check(Path(f"{path}-wal").exists(), False)
            grown = path.stat().st_size - before
    return (min(stored) - min(bare)) / trial.size, grown / trial.size


def sqlite(trial: Trial) -> None:
    if not find_spec("langgraph"):
        raise Skip("needs the bench dependency group, which make bench installs")
    with processes(1) as pool:  # keeps its memory out of the row's
        theirs = pool.submit(stored_cost, langgraph_run, trial).result()
    ours = stored_cost(toolhand_run, trial)
    for name, (seconds, grown) in ("stored", ours), ("LangGraph", theirs):
        trial.note(f"{name} us/step", seconds * 1e6)
        trial.note(f"{name} bytes/step", grown)
    trial.note("time ratio", ours[0] / theirs[0])


def work(trial: Trial, url: str, runs: int, together) -> tuple[float, float, int]:
    """One worker's CPU time, wall time and peak memory."""

    async def several(agent, count):
        left = iter(range(count))

        async def lane():
            for _ in left:
                check(trial, await agent.arun(cue(0)), 1)

        await asyncio.gather(*(lane() for _ in range(AT_ONCE)))

    async def main():
        async with trial.agent([turn_page], store=url) as agent:
            await several(agent, AT_ONCE)  # opens the connections
            together.wait(120)
            cpu, wall = process_time(), perf_counter()
            await several(agent, runs)
            return process_time() - cpu, perf_counter() - wall

    return *asyncio.run(main()), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAXRSS_UNIT


def postgres(trial: Trial, workers: int) -> None:
    """A run is two requests and one action. The server is on this machine, with fsync on. Its CPU is not counted."""
    from multiprocessing import Manager

    import pytest

    from tests.programs import Postgres
    from toolhand.stores import open_store

    try:
        server = Postgres()
    except pytest.skip.Exception as reason:
        raise Skip(reason.msg) from None
    with server, Manager() as manager, processes(workers) as pool:
        together = manager.Barrier(workers)
        shares = [len(range(first, trial.size, workers)) for first in range(workers)]
        jobs = [pool.submit(work, trial, server.url(), share, together) for share in shares]
        cpu, wall, peak = zip(*(job.result() for job in jobs), strict=True)
        with closing(open_store(server.url())) as store:
            stored = [summary.status for summary in store.summaries()]
        trial.check(stored, ["done"] * (trial.size + workers * AT_ONCE))
        ((size,),) = server.execute(
            "SELECT pg_total_relation_size('toolhand_conversations') + pg_total_relation_size('toolhand_entries')"
        )
    trial.record(sum(cpu), max(wall), max(peak), trial.size)
    trial.note("runs/s", trial.size / max(wall))
    trial.note("bytes/run", size / len(stored))


def one_call(size: int) -> dict:
    return script(1)


ROWS = [
    Row("store-sqlite", sqlite, (20, 200), "step", script),
    Row("store-postgres/1", partial(postgres, workers=1), (200, 2000), "run", one_call),
    Row("store-postgres/2", partial(postgres, workers=2), (200, 2000), "run", one_call),
]
