"""Chat Completions for the scripted server, with each request checked against OpenAI's own types."""

from functools import cache

from formats.responses import _exhaust
from scripted import ChatFormat


@cache
def _sdk_type():
    from openai.types.chat.completion_create_params import CompletionCreateParams
    from pydantic import ConfigDict, TypeAdapter

    return TypeAdapter(CompletionCreateParams, config=ConfigDict(extra="forbid", strict=True))


class TypedChatFormat(ChatFormat):
    def check(self, request):
        _exhaust(_sdk_type().validate_python(request))
        super().check(request)
