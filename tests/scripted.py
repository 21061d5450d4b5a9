"""A scripted model server on loopback, in any of the formats. It refuses the histories that strict vendors refuse."""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from toolhand import Agent, Model


@dataclass
class Say:
    """A reply in no format. Each call is (name, arguments), with arguments as a dict or as the text to send."""

    text: str = ""
    calls: list = field(default_factory=list)
    finish: str | None = None


@dataclass
class Raw:
    """A response as it is given. `body` is bytes, text, JSON values, or an iterator of chunks; None is no reply."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    hang_up: bool = False  # drop the connection where the last chunk would come


def call(name, /, **arguments):
    return Say(calls=[(name, arguments)])


def calls(*replies):
    return Say(calls=[one for reply in replies for one in reply.calls])


def sse(*events):
    return b"".join(f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n".encode() for e in events)


def pieces(text, size=4):
    return [text[i : i + size] for i in range(0, len(text), size)]


class ChatFormat:
    name = "openai-chat"

    def streamed(self, path, request):
        return bool(request.get("stream"))

    def check(self, request):
        waiting = []
        for message in request["messages"]:
            if message["role"] == "tool":
                assert message["tool_call_id"] in waiting, "a result answers no call"
                waiting.remove(message["tool_call_id"])
                continue
            assert not waiting, "a call has no result"
            assert message.get("content") or message.get("tool_calls"), "a message is empty"
            for one in message.get("tool_calls", ()):
                assert one["id"] not in ["", *waiting], "a call's id is empty or repeated"
                assert isinstance(json.loads(one["function"]["arguments"]), dict)
                waiting.append(one["id"])
        assert not waiting, "a call has no result"

    def results(self, request):
        return [m["content"] for m in request["messages"] if m["role"] == "tool"]

    def error_event(self, message):
        return sse({"error": {"message": message, "type": "server_error"}})

    def body(self, say, request):
        message = {"role": "assistant", "content": say.text or None}
        if say.calls:
            message["tool_calls"] = self._calls(say, request)
        return {"choices": [{"index": 0, "message": message, "finish_reason": self._finish(say)}], **self._usage()}

    def events(self, say, request):
        deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in pieces(say.text))]
        for index, one in enumerate(self._calls(say, request)):
            deltas.append({"tool_calls": [{**one, "index": index, "function": {**one["function"], "arguments": ""}}]})
            for piece in pieces(one["function"]["arguments"]):
                deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        events = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
        events.append({"choices": [{"index": 0, "delta": {}, "finish_reason": self._finish(say)}]})
        return [*map(sse, events[:-1]), sse(events[-1], {"choices": [], **self._usage()}, "[DONE]")]

    def _calls(self, say, request):
        return [
            {
                "id": f"call_{len(request['messages'])}_{index}",
                "type": "function",
                "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
            }
            for index, (name, given) in enumerate(say.calls)
        ]

    def _finish(self, say):
        return {"refusal": "content_filter"}.get(say.finish, say.finish) or ("tool_calls" if say.calls else "stop")

    def _usage(self):
        return {"usage": {"prompt_tokens": 10, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 2}}}


class Server(ThreadingHTTPServer):
    """Plays `script`'s replies in order: text, `Say`, `Raw`, or a function of the request that gives one."""

    request_queue_size = 256

    def __init__(self, format=None, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.format = format or ChatFormat()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/v1"
        self.replies, self.always = deque(), None
        self.requests, self.headers, self.paths, self.refused = [], [], [], []
        self.connections = 0
        self.hung_up = threading.Event()  # a client closed its connection in mid-reply
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def script(self, *replies):
        self.replies.extend(replies)

    def model(self, **settings):
        return Model("test-model", base_url=self.url, format=self.format.name, **settings)

    def agent(self, tools=(), **options):
        return Agent(self.model(), tools, **options)

    def results(self, request=-1):
        """What a request shows of tools' results."""
        return self.format.results(self.requests[request])

    def respond(self, path, request):
        try:
            self.format.check(request)
            assert self.replies or self.always, "the script has run out"
        except (AssertionError, KeyError, TypeError, ValueError) as error:
            self.refused.append(repr(error))
            return Raw({"error": {"message": repr(error)}}, 400)
        reply = self.replies.popleft() if self.replies else self.always
        reply = reply(request) if callable(reply) else reply
        reply = Say(reply) if isinstance(reply, str) else reply
        if isinstance(reply, Raw):
            return reply
        if self.format.streamed(path, request):
            return Raw(iter(self.format.events(reply, request)))
        return Raw(self.format.body(reply, request))

    def stop(self):
        self.shutdown()
        self.server_close()


class Quiet(BaseHTTPRequestHandler):
    """It counts connections, logs nothing, and lets a client hang up."""

    def handle(self):
        self.server.connections += 1
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class Handler(Quiet):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.headers.append(self.headers)
        self.server.paths.append(self.path)
        raw = self.server.respond(self.path, request)
        if raw.body is None:
            self.close_connection = True
            return
        try:
            self._send_chunks(raw) if hasattr(raw.body, "__next__") else self._send_whole(raw)
        except ConnectionError:
            self.server.hung_up.set()
            raise

    def _send_head(self, raw, headers):
        self.send_response(raw.status)
        for name, value in {**headers, **raw.headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_whole(self, raw):
        body = raw.body if isinstance(raw.body, str | bytes) else json.dumps(raw.body)
        body = body.encode() if isinstance(body, str) else body
        self._send_head(raw, {"Content-Type": "application/json", "Content-Length": len(body)})
        self.wfile.write(body)

    def _send_chunks(self, raw):
        self._send_head(raw, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for chunk in raw.body:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.close_connection = raw.hang_up
        self.wfile.write(b"" if raw.hang_up else b"0\r\n\r\n")
