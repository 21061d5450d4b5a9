import ssl

import pytest
import trustme
from scripted import Server

from toolhand import ModelError


@pytest.fixture
def secure(tmp_path, monkeypatch):
    """A server with a certificate from a new authority, whose own certificate is in `server.bundle`."""
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    server = Server(tls=context)
    server.bundle = tmp_path / "authority.pem"
    authority.cert_pem.write_to_path(server.bundle)
    server.always = "Hello."
    yield server
    server.stop()


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_the_authority_that_the_environment_names_is_trusted(secure, go, monkeypatch, variable):
    monkeypatch.setenv(variable, str(secure.bundle))
    assert go(secure.agent(), "Go").text == "Hello."


def test_an_unknown_authority_is_refused_at_once_with_the_way_out(secure, go):
    seen = []
    with pytest.raises(ModelError, match="SSL_CERT_FILE") as raised:
        go(secure.agent(on_event=lambda event: seen.append(type(event).__name__)), "Go")
    assert raised.value.kind == "tls"
    assert "Waiting" not in seen
