"""What the tests serve. `note` writes to a file, so that a test can see what ran after the server has gone."""

import asyncio
import itertools
import os
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

from toolhand import Image, Tool, action, current_call, observation

print("printed on import")


def note(text):
    with open(os.environ["NOTES"], "a") as file:
        print(text, file=file)


@observation
def add(a: int, b: int = 0) -> int:
    """Add two numbers."""
    return a + b


@observation
def give(kind: str):
    picture = Image(b"GIF89a")
    values = {"record": {"path": Path("a"), "picture": picture}, "long": "x" * 200_000, "lazy": map(str, range(2))}
    return {**values, "picture": picture, "endless": itertools.count(), "broken": "\ud800"}[kind]


@observation
def echo(value):
    return value


@action(idempotent=True)
def fail(exit: bool = False):
    raise SystemExit(3) if exit else ValueError("no good")


@observation
def count():
    for step in ("one", "two"):
        current_call().report(step)
    return "counted"


@action
def step(name: str, seconds: float = 0):
    note(f"start {name}")
    time.sleep(seconds)
    note(f"end {name}")


@observation(parallel=True)
def look():
    note("look")


@action(timeout=0.05)
def stuck(until: str):
    while not os.path.exists(until):
        time.sleep(0.01)


@action
async def wait():
    note("waiting")
    try:
        await asyncio.sleep(100)
    finally:
        note("cancelled")


@action(confirm=True)
def pay(amount: int):
    note(f"paid {amount}")


@action
def noisy():
    print("junk")
    os.write(1, b"junk")
    subprocess.run([sys.executable, "-c", "import sys; print('junk', sys.stdin.read())"], check=True)
    return f"read {sys.stdin.read()!r}"


class Cart(Tool):
    def __init__(self):
        self.db = sqlite3.connect(":memory:")
        self.db.execute("create table items (name)")

    @action
    def put(self, item: str):
        self.db.execute("insert into items values (?)", [item])

    @observation
    def items(self):
        return (name for (name,) in self.db.execute("select name from items"))

    def close(self):
        if held := list(self.items()):
            note(f"closed {' '.join(held)}")
        self.db.close()
