"""Many tools: from functions to a first answer, and each request after that."""

from benchmarks.row import DIALECTS, Call, Row, Say, Trial, cue

REQUESTS = 20
SOURCE = '''
def search_{0}(query: str, page: int, tags_{0}: list[str] | None = None, exact: bool = False) -> str:
    """Search catalogue {0}.

    Args:
        query: The words to look for.
        page: Which page of results to give.
    """
    return f"@cue:{{page + 1}}@"
'''


def source(count: int) -> str:
    return "".join(SOURCE.format(number) for number in range(count))


def functions(count: int) -> list:
    """New ones each time, so that nothing that was kept from another trial helps."""
    names = {"__name__": __name__}
    exec(source(count), names)
    return [names[f"search_{number}"] for number in range(count)]


def script(count: int, calls: int = REQUESTS - 1) -> dict:
    replies = {n: Call(f"search_{count - 1 - n % count}", {"query": "lamps", "page": n}) for n in range(calls)}
    return {**replies, calls: Say(["Found."])}


def build(trial: Trial) -> None:
    tools = functions(trial.size)
    with trial.timed():
        result = trial.agent(tools).run(cue(0))
    trial.check(result.text, "Found.")


def requests(trial: Trial) -> None:
    agent = trial.agent(functions(trial.size))
    agent.run(cue(REQUESTS - 1))  # the first request pays for the build
    with trial.timed(REQUESTS):
        result = agent.run(cue(0))
    trial.check((result.text, result.usage.requests), ("Found.", REQUESTS))


ROWS = [
    *(Row(f"tools-build/{d}", build, (100, 1000), "tool", lambda count: script(count, 1), d) for d in DIALECTS),
    *(Row(f"tools-request/{d}", requests, (100, 1000), "request", script, d) for d in DIALECTS),
]
