"""One conversation of many prompts, each with a call. In `long-healed` a failed call comes first, and is forgotten."""

from functools import partial

from benchmarks.row import DIALECTS, Call, Row, Say, Trial, cue


def look_up(number: int) -> str:
    """Find an order by its number."""
    return f"The order has left the warehouse. {cue(f'found{number}')}"


def script(prompts: int, failing: bool) -> dict:
    replies = {}
    for number in range(prompts):
        good = replies[f"again{number}"] = Call("look_up", {"number": number})
        replies[number] = Call("look_up", {"number": cue(f"again{number}")}) if failing else good
        replies[f"found{number}"] = Say([f"Order {number} is on its way."])
    return replies


def converse(trial: Trial, failing: bool) -> None:
    conversation = trial.agent([look_up]).conversation()
    with trial.timed():
        results = [conversation.run(f"Where is my order? {cue(number)}") for number in range(trial.size)]
    for number, result in enumerate(results):
        trial.check((result.text, result.usage.requests), (f"Order {number} is on its way.", 2 + failing))
    trial.check(len(conversation.messages), 4 * trial.size)


ROWS = [
    Row(
        f"{name}/{dialect}",
        partial(converse, failing=bad),
        (200, 2000),
        "prompt",
        partial(script, failing=bad),
        dialect,
    )
    for name, bad in (("long-chat", False), ("long-healed", True))
    for dialect in DIALECTS
]
