"""An agent as LlamaIndex's chat engine and query engine."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.llms.types import ChatMessage, ChatResponse, ToolCallBlock
from llama_index.core.base.response.schema import AsyncStreamingResponse, Response, StreamingResponse
from llama_index.core.chat_engine.types import AgentChatResponse, BaseChatEngine, StreamingAgentChatResponse
from llama_index.core.tools import ToolOutput

from toolhand.agent import Agent
from toolhand.bridges.llama_index import Answer, blocks_of, images_of
from toolhand.conversation import Conversation
from toolhand.drivers.streams import AsyncStream, Stream
from toolhand.errors import UsageError
from toolhand.messages import Assistant, Json, Message, ToolResult, User
from toolhand.result import Result
from toolhand.tools.results import as_text


class ChatEngine(BaseChatEngine):  # type: ignore[misc, unused-ignore]
    """A `chat_history` that is given replaces the history so far. `conversation` answers a pause."""

    def __init__(self, agent: Agent) -> None:
        self._agent = _checked(agent)
        self.conversation = agent.conversation()

    @property
    def chat_history(self) -> list[Any]:
        return [_their_message(message) for message in self.conversation.messages]

    def reset(self) -> None:
        self.conversation.reset()

    def chat(self, message: str, chat_history: list[Any] | None = None) -> Any:
        return _chat_filled(AgentChatResponse(), self._after(chat_history).run(message))

    async def achat(self, message: str, chat_history: list[Any] | None = None) -> Any:
        return _chat_filled(AgentChatResponse(), await self._after(chat_history).arun(message))

    def stream_chat(self, message: str, chat_history: list[Any] | None = None) -> Any:
        response = StreamingAgentChatResponse(is_writing_to_memory=False)
        pieces = _pieces(self._after(chat_history).stream(message), _chat_filled, response)
        response.chat_stream = (_delta(piece) for piece in pieces)
        return response

    async def astream_chat(self, message: str, chat_history: list[Any] | None = None) -> Any:
        response = StreamingAgentChatResponse(is_writing_to_memory=False)
        pieces = _apieces(self._after(chat_history).astream(message), _chat_filled, response)
        response.achat_stream = (_delta(piece) async for piece in pieces)
        return response

    def _after(self, history: list[Any] | None) -> Conversation:
        if history is not None:
            self.conversation = self._agent.conversation(messages=[_our_message(message) for message in history])
        return self.conversation


class QueryEngine(BaseQueryEngine):  # type: ignore[misc, unused-ignore]
    """A response's `metadata["sources"]` has the calls; a streamed one's, once it has been read."""

    def __init__(self, agent: Agent, streaming: bool) -> None:
        super().__init__(callback_manager=None)
        self._agent, self._streaming = _checked(agent), streaming

    def _get_prompt_modules(self) -> Json:
        return {}

    def _query(self, query_bundle: Any) -> Any:
        if not self._streaming:
            return _query_filled(Response(None), self._agent.run(query_bundle.query_str))
        response: Any = StreamingResponse(None)  # type: ignore[arg-type, unused-ignore]
        response.response_gen = _pieces(self._agent.stream(query_bundle.query_str), _query_filled, response)
        return response

    async def _aquery(self, query_bundle: Any) -> Any:
        if not self._streaming:
            return _query_filled(Response(None), await self._agent.arun(query_bundle.query_str))
        response: Any = AsyncStreamingResponse(None)  # type: ignore[arg-type, unused-ignore]
        response.response_gen = _apieces(self._agent.astream(query_bundle.query_str), _query_filled, response)
        return response


def _checked(agent: object) -> Agent:
    if not isinstance(agent, Agent):
        raise UsageError(f"An engine is made from an Agent, not a {type(agent).__name__}. Pass Agent(model, tools).")
    return agent


def _pieces(stream: Stream, fill: Callable[[Any, Result], Any], response: Any) -> Iterator[str]:
    with stream:
        yield from stream
    fill(response, stream.result)


async def _apieces(stream: AsyncStream, fill: Callable[[Any, Result], Any], response: Any) -> AsyncIterator[str]:
    async with stream:
        async for piece in stream:
            yield piece
    fill(response, stream.result)


def _delta(piece: str) -> Any:
    return ChatResponse(message=ChatMessage(role="assistant", content=piece), delta=piece)


def _chat_filled(response: Any, result: Result) -> Any:
    response.response = result.text  # raises for a paused run, which is no answer
    for source in result.sources:
        raw = source.output.raw_output if isinstance(source.output, Answer) else source.output
        failed = source.error is not None
        output = ToolOutput(source.name, source.content, raw_input=source.arguments, raw_output=raw, is_error=failed)
        response.sources.append(output)
    response.set_source_nodes()
    return response


def _query_filled(response: Any, result: Result) -> Any:
    chat = _chat_filled(AgentChatResponse(), result)
    if isinstance(response, Response):
        response.response = chat.response
    response.source_nodes, response.metadata = chat.source_nodes, {"sources": chat.sources}
    return response


def _their_message(message: Message) -> Any:
    blocks = blocks_of(message.content, getattr(message, "images", ()))
    if isinstance(message, Assistant):
        blocks += [ToolCallBlock(tool_call_id=c.id, tool_name=c.name, tool_kwargs=c.arguments) for c in message.calls]
    extra = {"tool_call_id": message.call_id} if isinstance(message, ToolResult) else {}
    return ChatMessage(role=message.role, blocks=blocks, additional_kwargs=extra)


def _our_message(message: Any) -> Message | Json:
    role, text, extra = message.role.value, message.content or "", message.additional_kwargs
    if role == "user":
        return User(text, images_of(message.blocks))
    if role == "tool":
        return ToolResult(extra.get("tool_call_id", ""), "", text, images=images_of(message.blocks))
    calls = [_our_call(block) for block in message.blocks if isinstance(block, ToolCallBlock)]
    calls = calls or [
        each.model_dump() if hasattr(each, "model_dump") else each for each in extra.get("tool_calls", ())
    ]
    return {"role": "assistant" if role in ("chatbot", "model") else role, "content": text, "tool_calls": calls}


def _our_call(block: Any) -> Json:
    return {"id": block.tool_call_id, "function": {"name": block.tool_name, "arguments": as_text(block.tool_kwargs)}}
