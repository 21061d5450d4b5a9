"""Measures one row at one size, in a process of its own, and prints the figures as a last line of JSON."""

import json
import sys
from importlib import import_module
from time import perf_counter

from benchmarks.row import Skip, Trial

WARM_UP = 2  # the size of a first trial, which pays for imports and is not counted


def measure(module: str, name: str, size: int, site: str, seconds: float) -> dict:
    """The cheapest of the trials that fit in `seconds`, with the first one's memory."""
    row = next(row for row in import_module(module).ROWS if row.name == name)
    row.measure(Trial(row, WARM_UP, f"{site}/warm"))
    trials, end = [], perf_counter() + seconds
    while not trials or perf_counter() < end:
        trials.append(Trial(row, size, f"{site}/timed"))
        row.measure(trials[-1])
    best = min(trials, key=lambda trial: trial.figures["cpu"])
    return {**best.figures, "peak": trials[0].figures["peak"], "notes": best.notes, "trials": len(trials)}


if __name__ == "__main__":
    try:
        outcome = measure(*json.loads(sys.argv[1]))
    except Skip as reason:
        outcome = {"skipped": str(reason)}
    print(f"\n{json.dumps(outcome)}")
