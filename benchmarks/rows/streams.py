"""Long replies in small pieces: text, and one large argument."""

import asyncio
import zlib

from benchmarks.row import DIALECTS, Call, Row, Say, Trial, cue

LINE = 'print("A line of a file", {"with": ["quotes", "and brackets"]})\n'


def save(content: str) -> str:
    """Save a file."""
    return cue(zlib.crc32(content.encode()))


def words(count: int) -> list[str]:
    return ["Here", *(f" word{number}" if number % 20 else ".\nThen" for number in range(1, count))]


def speech(count: int) -> dict:
    return {"speak": Say(words(count))}


def text(trial: Trial) -> None:
    agent = trial.agent([save])
    with trial.timed():
        heard = "".join(agent.stream(cue("speak")))
    trial.check(heard, "".join(words(trial.size)))


def text_in_a_loop(trial: Trial) -> None:
    async def main():
        agent = trial.agent([save])
        with trial.timed():
            return "".join([piece async for piece in agent.astream(cue("speak"))])

    trial.check(asyncio.run(main()), "".join(words(trial.size)))


def writing(kilobytes: int) -> dict:
    """Only the checksum of the whole argument leads to the answer."""
    content = LINE * (kilobytes * 1000 // len(LINE))
    return {"write": Call("save", {"content": content}), zlib.crc32(content.encode()): Say(["Saved."])}


def argument(trial: Trial) -> None:
    agent = trial.agent([save])
    with trial.timed():
        heard = "".join(agent.stream(cue("write")))
    trial.check(heard, "Saved.")


ROWS = [
    Row(f"{name}/{dialect}", measure, sizes, step, script, dialect, streamed=True)
    for name, measure, sizes, step, script in (
        ("text-sync", text, (2000, 20_000), "piece", speech),
        ("text-async", text_in_a_loop, (2000, 20_000), "piece", speech),
        ("argument", argument, (100, 1000), "kB", writing),
    )
    for dialect in DIALECTS
]
