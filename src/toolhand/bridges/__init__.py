"""Tools and agents for other frameworks. Each framework is imported when its function is first called.

`tools` is whatever `Agent` takes. For the other way, give a framework's tool to `Agent` as it is.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from toolhand.tools.frameworks import load

if TYPE_CHECKING:
    from toolhand.agent import Agent

__all__ = [
    "to_langchain",
    "to_llama_index",
    "to_llama_index_chat_engine",
    "to_llama_index_query_engine",
    "to_openai_agents",
    "to_pydantic_ai",
    "to_smolagents",
]


def to_langchain(tools: Any) -> list[Any]:
    """Tools for LangChain and LangGraph. A `confirm=True` action interrupts the graph."""
    return _export("langchain", tools)


def to_llama_index(tools: Any) -> list[Any]:
    """Tools for LlamaIndex. A `confirm=True` action refuses to run."""
    return _export("llama_index", tools)


def to_pydantic_ai(tools: Any) -> list[Any]:
    """Tools for pydantic-ai. A `confirm=True` action has `requires_approval`."""
    return _export("pydantic_ai", tools)


def to_openai_agents(tools: Any) -> list[Any]:
    """Tools for the OpenAI Agents SDK. A `confirm=True` action has `needs_approval`."""
    return _export("openai_agents", tools)


def to_smolagents(tools: Any) -> list[Any]:
    """Tools for smolagents. A `confirm=True` action refuses to run."""
    return _export("smolagents", tools)


def to_llama_index_chat_engine(agent: Agent) -> Any:
    """An agent as a LlamaIndex chat engine, which holds one conversation."""
    return load("llama_index", "llama_engines").ChatEngine(agent)


def to_llama_index_query_engine(agent: Agent, *, streaming: bool = False) -> Any:
    """An agent as a LlamaIndex query engine. Each query starts afresh."""
    return load("llama_index", "llama_engines").QueryEngine(agent, streaming)


def _export(framework: str, tools: Any) -> list[Any]:
    from toolhand.bridges.outgoing import Export
    from toolhand.tools.toolset import Toolset

    bridge = load(framework)
    return [bridge.export(Export(name, function)) for name, function in Toolset(tools).functions.items()]
