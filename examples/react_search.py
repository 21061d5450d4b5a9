"""A ReAct agent, which needs no function calling, looks a fact up and calculates with it.

It searches with Tavily, which needs no key, or with the SearXNG instance that SEARXNG_URL names.
"""

import os

from toolhand import Agent, Model
from toolhand.toolbox import WebSearch, calculator

model = Model(os.environ.get("TOOLHAND_MODEL", "local"), base_url=os.environ.get("MODEL_URL"))
instance = os.environ.get("SEARXNG_URL")

with WebSearch("searxng", base_url=instance) if instance else WebSearch() as search:
    agent = Agent(model, tools=[search, calculator], protocol="react")
    result = agent.run("How tall is the Eiffel Tower in metres, and what is 15% of that?")

print(result.text)
for source in result.sources:
    print("  from", source.name, source.arguments)
