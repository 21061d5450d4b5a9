"""A scripted model that refuses what real ones refuse: too many tools, or a request larger than its window."""

import json

from scripted import Raw


def windowed(server, reply, tokens=10**9):
    """Have `server` answer with `reply(request)`, counting four bytes to a token. Gives the list of refused sizes."""
    refusals = []

    def answer(request):
        assert len(tool_names(request)) <= 128
        if (size := len(json.dumps(request, ensure_ascii=False, separators=(",", ":")).encode()) // 4) > tokens:
            refusals.append(size)
            return Raw({"error": {"message": f"prompt is too long: {size} tokens"}}, 400)
        return "SUMMARY" if "Summarise this record" in json.dumps(request) else reply(request)

    server.always = answer
    return refusals


def tool_names(request):
    tools = request.get("tools") or [{"functionDeclarations": []}]
    return [tool.get("function", tool)["name"] for tool in tools[0].get("functionDeclarations", tools)]
