"""The source that the page's tests serve. Each call that matters leaves a line in `calls.log`."""

import asyncio
import base64
import sqlite3
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from toolhand import Image, Tool, action, current_call, observation

DOT = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
db = sqlite3.connect(":memory:")


def log(line):
    with open("calls.log", "a") as file:
        print(line, file=file)


@observation
def query(sql: str) -> list[dict]:
    """Run SQL."""
    cursor = db.execute(sql)
    return [dict(zip([column[0] for column in cursor.description], row, strict=True)) for row in cursor]


@observation
def echo(text: str, times: int = 1) -> str:
    return text * times


@observation
def frame(rows: int):
    import pandas

    return pandas.DataFrame({"n": range(rows), "half": [n / 2 for n in range(rows)]}, index=range(1, rows + 1))


@observation
def picture():
    return [Image(base64.b64decode(DOT)), Image(b"<svg xmlns='http://www.w3.org/2000/svg'/>", "image/svg+xml")]


@observation
async def meet(name: str, other: str) -> str:
    """Ends only if the call for `other` is running too."""
    Path(name).touch()
    while not Path(other).exists():
        await asyncio.sleep(0.01)
    await asyncio.sleep(0.05)
    return name


@action(confirm=True)
def refund(order: int, note: str = "") -> str:
    """Refund an order."""
    log(f"refund {order}")
    return f"Refunded {order}"


@action
def leave() -> None:
    sys.exit(3)


@dataclass
class Address:
    city: str
    floor: int | None = None


@action
def ship(to: Address, speed: Literal["slow", "fast"], items: list[int], gift: bool = False, tag: str | None = None):
    return repr((to, speed, items, gift, tag))


class Oven(Tool):
    @action
    def bake(self) -> str:
        """Goes on until there is a file named `go`."""
        log("bake")
        current_call().report("heating up")
        while not Path("go").exists():
            time.sleep(0.01)
        log("baked")
        return "bread"

    @action
    def clean(self) -> None:
        log("clean")

    def close(self):
        db.execute("select 1")
        log("closed")
