"""Five frameworks' own agents, each with exported tools and the scripted server as its model."""

import asyncio
import json

import pytest
from scripted import ChatFormat, call

from toolhand import Tool, action, bridges, observation


class WholeFormat(ChatFormat):
    """With the fields that the official client's users insist on."""

    def body(self, say, request):
        body = super().body(say, request)
        body["usage"]["total_tokens"] = 15
        return body | {"id": f"r{len(request['messages'])}", "object": "chat.completion", "created": 1, "model": "m"}


class Cart(Tool):
    def __init__(self):
        self.items, self.paid = [], []

    @action
    def add(self, item: str, config: int = 1) -> dict:
        """Put an item in the cart."""
        self.items += [item] * config
        return {"count": len(self.items)}

    @observation
    def weigh(self) -> float:
        """Weigh the cart."""
        raise OSError("the scales are broken")

    @action(confirm=True)
    def pay(self, amount: int) -> str:
        """Pay."""
        self.paid.append(amount)
        return "Paid"


def chat_openai(server):
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="m", base_url=server.url, api_key="none", max_retries=0)


def langchain_agent(server, tools, **options):
    from langchain.agents import create_agent

    return create_agent(chat_openai(server), bridges.to_langchain(tools), **options)


def pydantic_agent(server, tools):
    from pydantic_ai import Agent, DeferredToolRequests
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=server.url, api_key="none"))
    return Agent(model, tools=bridges.to_pydantic_ai(tools), output_type=[str, DeferredToolRequests])


def sdk_agent(server, tools):
    from agents import Agent, OpenAIChatCompletionsModel, set_tracing_disabled
    from openai import AsyncOpenAI

    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=server.url, api_key="none"))
    return Agent("shopper", model=model, tools=bridges.to_openai_agents(tools))


GO = {"messages": [("user", "Go")]}
THREAD = {"configurable": {"thread_id": "1"}}


def langchain(server, tools):
    server.script("Done")
    return langchain_agent(server, tools).invoke(GO)["messages"][-1].content


def langchain_async(server, tools):
    server.script("Done")
    return asyncio.run(langchain_agent(server, tools).ainvoke(GO))["messages"][-1].content


def llama_index(server, tools):
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.core.memory import ChatMemoryBuffer
    from llama_index.llms.openai import OpenAI

    async def run():
        model = OpenAI(model="gpt-4o", api_base=server.url, api_key="none", max_retries=0)
        memory = ChatMemoryBuffer(token_limit=10_000, tokenizer_fn=str.split)  # the default may fetch a vocabulary
        agent = FunctionAgent(tools=bridges.to_llama_index(tools), llm=model, streaming=False)
        return str(await agent.run("Go", memory=memory))

    server.script("Done")
    return asyncio.run(run())


def pydantic_ai(server, tools):
    server.script("Done")
    return asyncio.run(pydantic_agent(server, tools).run("Go")).output


def openai_agents(server, tools):
    from agents import Runner

    server.script("Done")
    return asyncio.run(Runner.run(sdk_agent(server, tools), "Go")).final_output


def smolagents(server, tools):
    from smolagents import OpenAIModel, ToolCallingAgent

    server.script(call("final_answer", answer="Done"))
    model = OpenAIModel("m", api_base=server.url, api_key="none")
    return ToolCallingAgent(bridges.to_smolagents(tools), model, verbosity_level=-1).run("Go")


each_framework = pytest.mark.parametrize(
    "run", [langchain, langchain_async, llama_index, pydantic_ai, openai_agents, smolagents]
)


def heard(server):
    return json.dumps([each for each in server.requests[-1]["messages"] if each["role"] in ("tool", "user")])
