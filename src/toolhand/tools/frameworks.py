"""How to tell another framework's tool without importing any framework, and the bridge to load for it."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType

from toolhand.errors import UsageError

_TOOL_CLASSES = {
    ("langchain_core.tools.base", "BaseTool"): "langchain",
    ("llama_index.core.tools.types", "BaseTool"): "llama_index",
    ("pydantic_ai.tools", "Tool"): "pydantic_ai",
    ("agents.tool", "FunctionTool"): "openai_agents",
    ("smolagents.tools", "Tool"): "smolagents",
}
_PACKAGES = {
    "langchain": "langchain-core",
    "llama_index": "llama-index-core",
    "pydantic_ai": "pydantic-ai-slim",
    "openai_agents": "openai-agents",
    "smolagents": "smolagents",
}


def framework_of(tool: object) -> str | None:
    """The framework that `tool` is a tool of, if any."""
    for cls in type(tool).__mro__:
        if framework := _TOOL_CLASSES.get((cls.__module__, cls.__name__)):
            return framework
    return None


def load(framework: str, module: str = "") -> ModuleType:
    """The bridge to a framework, which imports it."""
    try:
        return import_module(f"toolhand.bridges.{module or framework}")
    except ImportError as error:
        package = _PACKAGES[framework]
        raise UsageError(f"This bridge needs a recent {package} ({error}). Run: pip install -U {package}") from error
