"""A scripted JSON service on loopback, which stands in for the search providers and Wikipedia."""

from urllib.parse import parse_qsl, urlsplit

from scripted import Handler, Raw, Server


class Site(Server):
    """Plays JSON values, `Raw` responses, or functions that give one. `requests` holds each body or query."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = GetToo
        self.url = self.url.removesuffix("/v1")

    def respond(self, path, request):
        reply = self.replies.popleft() if self.replies else self.always
        reply = reply(request) if callable(reply) else reply
        return reply if isinstance(reply, Raw) else Raw(reply)

    def __exit__(self, *_):
        self.stop()


class GetToo(Handler):
    def do_GET(self):
        address = urlsplit(self.path)
        self.server.requests.append(query := dict(parse_qsl(address.query)))
        self.server.headers.append(self.headers)
        self.server.paths.append(address.path)
        self._send_whole(self.server.respond(address.path, query))
