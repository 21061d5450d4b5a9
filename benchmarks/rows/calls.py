"""One run of many calls: short in each call style, long, and many at once."""

import asyncio
import resource
from functools import partial

from benchmarks.row import DIALECTS, Call, Row, Say, Skip, Trial, cue

ANSWER = "That was the last page."


def turn_page(number: int) -> str:
    """Read the page after this one."""
    return f"The page has a few words on it, as most pages do. {cue(number + 1)}"


def script(calls: int) -> dict:
    return {**{number: Call("turn_page", {"number": number}) for number in range(calls)}, calls: Say([ANSWER])}


def check(trial: Trial, result, calls: int) -> None:
    trial.check((result.text, [source.error for source in result.sources]), (ANSWER, [None] * calls))


def sync(trial: Trial) -> None:
    agent = trial.agent([turn_page], max_calls=trial.size)
    with trial.timed(trial.size + 1):
        result = agent.run(cue(0))
    check(trial, result, trial.size)


def stream(trial: Trial) -> None:
    agent = trial.agent([turn_page], max_calls=trial.size)
    with trial.timed(trial.size + 1):
        *_, finished = agent.stream(cue(0)).events()
    check(trial, finished.result, trial.size)


def in_a_loop(trial: Trial) -> None:
    async def main():
        agent = trial.agent([turn_page], max_calls=trial.size)
        with trial.timed(trial.size + 1):
            return await agent.arun(cue(0))

    check(trial, asyncio.run(main()), trial.size)


def at_once(trial: Trial, calls: int) -> None:
    if (limit := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) < trial.size + 100:
        raise Skip(f"the limit of open files is {limit}; raise it with ulimit -n")

    async def main():
        agent = trial.agent([turn_page])
        with trial.timed():
            return await asyncio.gather(*(agent.conversation().arun(cue(0)) for _ in range(trial.size)))

    results = asyncio.run(main())
    for result in results:
        check(trial, result, calls)
    trial.note("retries", sum(result.usage.requests - calls - 1 for result in results))
    trial.note("runs/s", trial.size / trial.figures["wall"])


ROWS = [
    *(
        Row(f"loop-{style}/{dialect}", measure, (20, 200), "request", script, dialect, streamed=style == "stream")
        for style, measure in (("sync", sync), ("async", in_a_loop), ("stream", stream))
        for dialect in DIALECTS
    ),
    *(Row(f"long-run/{dialect}", sync, (200, 2000), "request", script, dialect) for dialect in DIALECTS),
    Row("concurrent", partial(at_once, calls=1), (1000, 10_000), "run", lambda _: script(1)),
]
