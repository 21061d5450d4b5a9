"""The public names, which the package gives out from here on first use."""

import toolhand.events as events
from toolhand.agent import Agent, aask, ask
from toolhand.conversation import Conversation
from toolhand.drivers.streams import AsyncStream, Stream
from toolhand.errors import ArgumentError, Conflict, LimitError, ModelError, StoreError, ToolhandError, UsageError
from toolhand.messages import Image, Usage
from toolhand.models.model import Model
from toolhand.result import Pending, Result, Source
from toolhand.tools.function import Function
from toolhand.tools.job import current_call
from toolhand.tools.marks import action, observation
from toolhand.tools.tool import Tool

__all__ = [
    "Agent",
    "ArgumentError",
    "AsyncStream",
    "Conflict",
    "Conversation",
    "Function",
    "Image",
    "LimitError",
    "Model",
    "ModelError",
    "Pending",
    "Result",
    "Source",
    "StoreError",
    "Stream",
    "Tool",
    "ToolhandError",
    "Usage",
    "UsageError",
    "aask",
    "action",
    "ask",
    "current_call",
    "events",
    "observation",
]
