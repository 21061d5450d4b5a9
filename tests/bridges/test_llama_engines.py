"""An agent as LlamaIndex's chat engine and query engine."""

import asyncio

import pytest
from scripted import call

from toolhand import UsageError, action
from toolhand.bridges import to_llama_index_chat_engine, to_llama_index_query_engine


@pytest.fixture
def manual():
    from llama_index.core.base.response.schema import Response
    from llama_index.core.query_engine import CustomQueryEngine
    from llama_index.core.schema import NodeWithScore, TextNode
    from llama_index.core.tools import QueryEngineTool

    class Manual(CustomQueryEngine):
        def custom_query(self, query_str):
            return Response("Hold the button", [NodeWithScore(node=TextNode(text="Page 7"))])

    return QueryEngineTool.from_defaults(Manual(), name="manual", description="Search the manual.")


def chat(engine, *given):
    return engine.chat(*given)


def achat(engine, *given):
    return asyncio.run(engine.achat(*given))


def stream_chat(engine, *given):
    response = engine.stream_chat(*given)
    assert len(list(response.response_gen)) > 1
    return response


def astream_chat(engine, *given):
    async def read():
        response = await engine.astream_chat(*given)
        assert len([piece async for piece in response.async_response_gen()]) > 1
        return response

    return asyncio.run(read())


@pytest.mark.parametrize("say", [chat, achat, stream_chat, astream_chat])
def test_a_chat_engine_has_sources_history_and_reset(say, server, manual):
    engine = to_llama_index_chat_engine(server.agent([manual]))
    server.script(call("manual", input="restart"), "Hold it down", "Five seconds", "Hello there", "Ten seconds")
    response = say(engine, "How do I restart it?")
    assert (str(response), server.results()) == ("Hold it down", ["Hold the button"])
    assert [(each.tool_name, each.raw_input) for each in response.sources] == [("manual", {"input": "restart"})]
    assert [node.text for node in response.source_nodes] == ["Page 7"]
    history = engine.chat_history
    assert [message.role.value for message in history] == ["user", "assistant", "tool", "assistant"]
    say(engine, "How long?")
    engine.reset()
    say(engine, "Hello")
    assert len(server.requests[-1]["messages"]) == 1
    say(engine, "How long?", history)
    assert server.requests[-1]["messages"] == server.requests[2]["messages"]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("awaited", [False, True])
def test_a_query_engine_has_sources_and_starts_afresh(streaming, awaited, server, manual):
    engine = to_llama_index_query_engine(server.agent([manual]), streaming=streaming)

    async def aquery():
        response = await engine.aquery("How?")
        return await response.get_response() if streaming else response

    for _ in range(2):
        server.script(call("manual", input="restart"), "Hold it down")
        response = asyncio.run(aquery()) if awaited else engine.query("How?")
        assert str(response) == "Hold it down"
        assert [node.text for node in response.source_nodes] == ["Page 7"]
        assert [each.content for each in response.metadata["sources"]] == ["Hold the button"]
        assert len(server.requests[-1]["messages"]) == 3


@pytest.mark.parametrize("say", [chat, stream_chat])
def test_a_pause_does_not_pass_for_an_answer(say, server):
    engine = to_llama_index_chat_engine(server.agent([action(lambda: "Paid", confirm=True)]))
    server.script(lambda request: call(request["tools"][0]["function"]["name"]), "Done")
    with pytest.raises(UsageError, match="paused"):
        say(engine, "Pay")
    assert engine.conversation.resume(approve=engine.conversation.pending).text == "Done"
