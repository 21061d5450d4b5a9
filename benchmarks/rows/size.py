"""Large results, real objects, a full window and code mode. The `tools` rows search at 1,000 tools."""

from dataclasses import dataclass
from itertools import count

from benchmarks.row import DIALECTS, Call, Row, Say, Skip, Trial, cue
from benchmarks.rows import calls

LINE = "2031-05-17 09:30:00 nothing of note has happened\n"


def huge_text(trial: Trial) -> None:
    half = LINE * (trial.size * 1000 // len(LINE) // 2)
    text = f"{half}needle {cue('answer')}\n{half}{cue('search')}".rjust(50_001)

    def log() -> str:
        return text

    agent = trial.agent([log])
    with trial.timed():
        result = agent.run(cue("log"))
    trial.check(("needle" in result.sources[1].content, result.text), (True, "Found."))


def frame(trial: Trial) -> None:
    import pandas as pd

    table = pd.DataFrame({"id": range(trial.size), "note": cue("describe")})

    def load():
        return table

    def describe(frame) -> str:
        return f"{frame is table} {cue('answer')}"

    agent = trial.agent([load, describe])
    with trial.timed(3):
        result = agent.run(cue("load"))
    trial.check(result.output.split()[0], "True")


def full_window(trial: Trial) -> None:
    """The scripted server answers a request for a summary with a call, so the shortened record is used."""
    from toolhand import Agent, Model

    model = Model("bench", base_url=trial.url, format=trial.row.dialect, context_window=8000)
    agent = Agent(model, [calls.turn_page], max_calls=trial.size)
    with trial.timed():
        result = agent.run(cue(0))
    calls.check(trial, result, trial.size)
    trial.note("summaries", result.usage.requests - trial.size - 1)


@dataclass
class Order:
    total: int
    late: bool
    note: str


def orders(trial: Trial, protocol: str) -> None:
    from toolhand import UsageError, observation

    turns = count(1)

    @observation
    def look_up(id: int) -> Order:
        """Find an order by its id."""
        return Order(id * 10, id % 5 == 0, cue(next(turns)))

    try:
        agent = trial.agent([look_up], protocol=protocol, max_calls=trial.size)
    except UsageError:
        raise Skip("needs the code extra") from None
    with trial.timed():
        result = agent.run(f"Look up {trial.size} orders and total the late ones. {cue(0)}")
    trial.check((len(result.sources), result.text), (trial.size, "Totalled."))
    trial.note("requests", result.usage.requests)


def program(size: int) -> dict:
    code = f"""
orders = [look_up(id) for id in range({size})]
print(sum(order["total"] for order in orders if order["late"]), "{cue("answer")}")
"""
    return {0: Call("run_code", {"code": code}), "answer": Say(["Totalled."])}


def one_by_one(size: int) -> dict:
    return {**{id: Call("look_up", {"id": id}) for id in range(size)}, size: Say(["Totalled."])}


SEARCH = {"log": Call("log", {}), "search": Call("read_value", {"handle": "handle://1", "search": "needle"})}
PASS = {"load": Call("load", {}), "describe": Call("describe", {"frame": "handle://1"})}
ROWS = [
    Row("size-text", huge_text, (5_000, 50_000), "kB", lambda _: {**SEARCH, "answer": Say(["Found."])}),
    Row("size-frame", frame, (100_000, 1_000_000), "request", lambda _: {**PASS, "answer": Say(["Done."])}),
    *(Row(f"size-window/{d}", full_window, (500, 5000), "call", calls.script, d) for d in DIALECTS if d != "react"),
    Row("size-orders/code", lambda trial: orders(trial, "code"), (50, 500), "call", program),
    Row("size-orders/native", lambda trial: orders(trial, "auto"), (50, 500), "call", one_by_one),
]
