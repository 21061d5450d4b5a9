"""One request's run of an agent, and what its client is told if that fails."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable

from toolhand.agent import Agent
from toolhand.drivers.run import Run
from toolhand.drivers.streams import AsyncStream, acomplete
from toolhand.errors import LimitError, ModelError, ToolhandError
from toolhand.events import CallStarted, Event
from toolhand.result import Result
from toolhand.serving.asgi import Refusal
from toolhand.serving.completions import Chat
from toolhand.terminal import visible

log = logging.getLogger("toolhand.serving")

_FINISH = {"truncated": "length", "refusal": "content_filter"}
# The vendor's own words stay in the log: they may hold part of a key, an account or an internal address.
_FAILURES = {
    "context": (400, "context_length_exceeded", "The messages do not fit the model's window. Send fewer."),
    "request": (400, "model_refused_request", "The agent's model refused the request."),
    "rate_limit": (429, "rate_limit_exceeded", "The agent's model is at its rate limit."),
    "timeout": (504, "model_timeout", "The agent's model did not answer in time."),
    "auth": (424, "model_credentials", "The agent's model refused the server's own key."),
    "quota": (424, "model_quota", "The server's allowance for its model is spent."),
}


class Attempt:
    def __init__(self, chat: Chat, say: Callable[[str], Awaitable[None]], *, may_act: bool) -> None:
        self._chat, self._say, self._may_act = chat, say, may_act
        self._acted = self._spoke = False
        self._actions: set[str] = set()

    @property
    def harmless(self) -> bool:
        """Neither this attempt nor an earlier one of its request has started an action."""
        return self._may_act and not self._acted

    async def run(self, agent: Agent) -> tuple[Result, str]:
        """The result and its finish_reason. Nobody is here to ask, so a call that waits for approval is denied."""
        self._actions = {f.name for f in agent._plan.tools.functions.values() if f.nests or not f.mark.reads}
        conversation = agent.conversation(messages=self._chat.history)
        try:
            result = await self._take(conversation._prepare(self._chat.prompt))
            while result.status == "paused":
                result = await self._take(conversation._resuming(deny=result.pending))
            return result, "stop"
        except ModelError as error:
            if error.kind in _FINISH and error.result:
                return error.result, _FINISH[error.kind]
            raise
        finally:
            agent._shelf.forget(conversation._journal)  # a pause puts it there

    async def _take(self, run: Run) -> Result:
        if self._actions:
            run.audience.listeners += (self._hear,)
        if not self._chat.stream:
            return await acomplete(run)
        gap = "\n\n" if self._spoke else ""
        async with AsyncStream(run) as stream:
            async for text in stream:
                await self._say(gap + text)
                gap, self._spoke = "", True
        return stream.result

    def _hear(self, event: Event) -> None:
        """This event comes before the call starts, so to raise here is to prevent it."""
        if type(event) is CallStarted and event.name in self._actions:
            if not self._may_act:
                raise Refusal(
                    424,
                    "retry_refused",
                    "This is an automatic retry, and an earlier attempt may have run an action, so none was run now. "
                    "Check what happened, then send a new request, with a longer timeout.",
                )
            self._acted = True

    def refusal(self, error: BaseException) -> Refusal:
        """SDKs retry on 408, 409, 429 and 5xx, and not all of them heed the header."""
        status, code, message = _explain(error)
        if self._acted:
            message += " An action had already started, so sending this request again may repeat it."
        if status in (429, 502, 503, 504) and self.harmless:
            return Refusal(status, code, message)
        return Refusal(
            status if status == 400 or self.harmless else 424, code, message, [(b"x-should-retry", b"false")]
        )


def _explain(error: BaseException) -> tuple[int, str, str]:
    if isinstance(error, Refusal):
        return error.status, error.code, str(error)
    log.error("A request failed: %s", visible(str(error)), exc_info=None if isinstance(error, ToolhandError) else error)
    if isinstance(error, LimitError):
        status, code, message = 424, "agent_limit", "The agent reached its limit of calls or failed tries."
    elif isinstance(error, ModelError):
        status, code, message = _FAILURES.get(error.kind, (502, "model_failed", "The agent's model failed."))
    else:
        status, code, message = 500, "server_error", "The agent failed."
    return status, code, f"{message} The server's log says more."
