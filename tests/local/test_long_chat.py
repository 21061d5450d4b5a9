"""A chat that outgrows the real local model's window."""

import pytest

from toolhand import Agent, Model
from toolhand.events import ViewCompacted

WINDOW = 1024


@pytest.mark.local
@pytest.mark.timeout(900)
def test_a_chat_of_three_times_the_window_goes_on():
    events = []
    model = Model("local:HuggingFaceTB/SmolLM2-360M-Instruct", context_window=WINDOW, max_tokens=200)
    chat = Agent(model, system_prompt="Answer in one short sentence.", on_event=events.append).conversation()
    words = 0
    while words < 3 * WINDOW:  # a word is at least a token
        prompt = " ".join(f"Shelf {words + n} of the old barn holds a box of dry apples." for n in range(12))
        words += len(f"{prompt} {chat.run(f'{prompt} What fruit is on the shelves?').text}".split())
    assert "paris" in chat.run("What is the capital of France?").text.lower()
    assert sum(isinstance(event, ViewCompacted) for event in events) >= 3
