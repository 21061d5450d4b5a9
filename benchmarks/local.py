"""Times one-call questions on a loaded local model: toolhand's own way of calling, and ReAct on the same file.

python benchmarks/local.py [MODEL]
"""

import sys
import time
from contextlib import suppress

from toolhand import Agent, LimitError, Model, ModelError


def multiply(a: int, b: int) -> int:
    """Multiply two integers."""
    return a * b


def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return "18 C, cloudy"


def stock_level(product: str) -> int:
    """How many of a product are in the warehouse."""
    return 37


WARM_UP = "What is 6 times 7?"
QUESTIONS = {  # each with what its answer must hold
    "What is 384 times 27?": "10368",
    "What is the weather in Lisbon?": "18",
    "How many staplers are in stock?": "37",
    "Multiply 59 by 73.": "4307",
    "Is it cloudy in Nairobi right now?": "cloudy",
    "Check the stock of printer paper.": "37",
}


def timed(agent: Agent, question: str) -> tuple[float, bool]:
    """The seconds to the whole answer, and whether that was right and came from one call."""
    right, started = False, time.perf_counter()
    with suppress(LimitError, ModelError):
        result = agent.run(question)
        right = len(result.sources) == 1 and QUESTIONS.get(question, "") in result.text.replace(",", "")
    return time.perf_counter() - started, right


def main(name: str = "local") -> None:
    model, tools = Model(name, max_tokens=200), [multiply, get_weather, stock_level]
    agents = [Agent(model, tools, max_calls=3), Agent(model, tools, max_calls=3, protocol="react")]
    for agent in agents:
        timed(agent, WARM_UP)  # loads the model, and has it read the instructions and the tools
    print(f"{'':36}{'toolhand':>10}{'':6}{'ReAct':>10}")
    rows = []
    for question in QUESTIONS:  # in turn, so that both meet the same load on the machine
        rows.append([timed(agent, question) for agent in agents])
        cells = "".join(f"{seconds:8.1f} s{'' if right else ' wrong':6}" for seconds, right in rows[-1])
        print(f"{question:36}{cells}", flush=True)
    ours, react = (sum(seconds for seconds, _ in column) / len(rows) for column in zip(*rows, strict=True))
    print(f"{'Mean':36}{ours:8.1f} s{'':6}{react:8.1f} s\n\n{ours / react:.2f} of ReAct's time")


if __name__ == "__main__":
    main(*sys.argv[1:2])
