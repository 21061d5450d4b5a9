"""Vendors as data. One that speaks a known format needs a row here and no code."""

from __future__ import annotations

import os
from typing import Literal

from msgspec import Struct

from toolhand.errors import UsageError

Format = Literal["openai-chat", "openai-responses", "anthropic", "gemini"]


class Vendor(Struct, frozen=True):
    """`keys` are environment variables; a server with none needs no key. The flags are Chat Completions quirks."""

    base_url: str
    keys: tuple[str, ...] = ()
    default: str | None = None  # the model to use when only the key is set
    format: Format = "openai-chat"
    completion_tokens: bool = False  # the cap is named max_completion_tokens
    stream_options: bool = True  # usage in a stream must be asked for, and may be
    reasoning_content: bool = False  # each turn with calls must carry this field, if only empty
    signatures: bool = False  # each turn with calls must carry a Gemini thought signature
    ids: str | None = None  # the pattern that call ids must fit
    user_after_tool: bool = True  # a user message may follow a tool's result
    cache_control: bool = False  # Claude models behind this server cache only when asked


_GOOGLE = "https://generativelanguage.googleapis.com"
_GOOGLE_KEYS = ("GEMINI_API_KEY", "GOOGLE_API_KEY")

VENDORS = {
    "openai": Vendor(
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        "gpt-6-luna",
        "openai-responses",
        completion_tokens=True,
        ids=".{1,40}",
    ),
    "anthropic": Vendor("https://api.anthropic.com/v1", ("ANTHROPIC_API_KEY",), "claude-sonnet-5-6", "anthropic"),
    "gemini": Vendor(f"{_GOOGLE}/v1beta", _GOOGLE_KEYS, "gemini-3.8-flash", "gemini", signatures=True),
    "gemini-openai": Vendor(f"{_GOOGLE}/v1beta/openai", _GOOGLE_KEYS, signatures=True),
    "groq": Vendor("https://api.groq.com/openai/v1", ("GROQ_API_KEY",), "openai/gpt-oss-120b", completion_tokens=True),
    "mistral": Vendor(
        "https://api.mistral.ai/v1",
        ("MISTRAL_API_KEY",),
        "mistral-large-latest",
        stream_options=False,
        ids="[A-Za-z0-9]{9}",
        user_after_tool=False,
    ),
    "deepseek": Vendor("https://api.deepseek.com", ("DEEPSEEK_API_KEY",), "deepseek-flash", reasoning_content=True),
    "openrouter": Vendor(
        "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), "openai/gpt-oss-120b", cache_control=True
    ),
    "xai": Vendor("https://api.x.ai/v1", ("XAI_API_KEY",), "grok-4.7"),
    "together": Vendor("https://api.together.xyz/v1", ("TOGETHER_API_KEY",), "openai/gpt-oss-120b"),
    "fireworks": Vendor(
        "https://api.fireworks.ai/inference/v1", ("FIREWORKS_API_KEY",), "accounts/fireworks/models/gpt-oss-120b"
    ),
    "cerebras": Vendor("https://api.cerebras.ai/v1", ("CEREBRAS_API_KEY",), "gpt-oss-120b", completion_tokens=True),
    "moonshot": Vendor("https://api.moonshot.ai/v1", ("MOONSHOTAI_API_KEY",), "kimi-k3", reasoning_content=True),
    "zai": Vendor("https://api.z.ai/api/paas/v4", ("ZAI_API_KEY",), "glm-5.3"),
    "alibaba": Vendor("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", ("DASHSCOPE_API_KEY",), "qwen-plus"),
    "ollama-cloud": Vendor("https://ollama.com/v1", ("OLLAMA_API_KEY",), "gpt-oss:120b"),
    "ollama": Vendor("http://localhost:11434/v1"),
    "lmstudio": Vendor("http://localhost:1234/v1"),
    "vllm": Vendor("http://localhost:8000/v1"),
    "llamacpp": Vendor("http://localhost:8080/v1"),
}

WAYS = """\
  - With no key, on this machine: the model "local" (needs the "local" extra, and downloads a model once).
  - A vendor: set its key, such as OPENAI_API_KEY, ANTHROPIC_API_KEY or GEMINI_API_KEY, and name "vendor:model".
  - Your own server: Model("name", base_url="http://localhost:8000/v1"), or -m and --base-url.
Give the model to Agent, to -m, or in TOOLHAND_MODEL."""


def key_of(vendor: Vendor) -> str | None:
    return next((key for name in vendor.keys if (key := os.environ.get(name, "").strip())), None)


def default_model() -> str:
    """`TOOLHAND_MODEL`, else the usual model of the first vendor whose key is set."""
    if name := os.environ.get("TOOLHAND_MODEL", "").strip():
        return name
    for name, vendor in VENDORS.items():
        if vendor.default and key_of(vendor):
            return f"{name}:{vendor.default}"
    raise UsageError(f"No model is named, and no vendor's key is set. The ways to get one:\n{WAYS}")
