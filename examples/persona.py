"""A system prompt gives the agent a persona."""

import os

from arithmetic import add, multiply

from toolhand import Agent

agent = Agent(
    os.environ.get("TOOLHAND_MODEL", "local"),
    tools=[add, multiply],
    system_prompt="You are Captain Marlow, a cheerful pirate. Always talk like a pirate.",
)

print(agent.run("Hello! What is your name?"))
print(agent.run("I have 12 chests with 250 coins in each. How many coins is that?"))
