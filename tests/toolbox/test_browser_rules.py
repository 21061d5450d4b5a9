"""What the browser refuses before it starts. Nothing here connects beyond loopback."""

import socket
import threading

import pytest

from toolhand import UsageError
from toolhand.toolbox import Browser
from toolhand.toolbox.browser.addresses import is_public, web_url
from toolhand.toolbox.browser.proxy import tunnel

PRIVATE = """0.0.0.0 127.9.9.9 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 192.0.0.192 224.0.0.1 :: ::1
    255.255.255.255 fe80::1 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 2001::1"""


def test_only_addresses_on_the_internet_are_public():
    assert [each for each in PRIVATE.split() if is_public(each)] == []
    assert all(map(is_public, ["8.8.8.8", "172.32.0.1", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"]))


def test_a_bare_host_gets_a_scheme():
    assert web_url(" example.com/a") == "https://example.com/a"
    assert web_url("localhost:8000") == "http://localhost:8000"


@pytest.mark.parametrize(
    "url", ["file:///a", " FILE:/a", "chrome://version", "javascript:1+1", "data:,a", "view-source:http://a", "/a", ""]
)
def test_other_schemes_are_refused_even_with_allow_private(url):
    with pytest.raises(ValueError, match="Only http and https"):
        Browser(allow_private=True).open_url(url)


@pytest.mark.parametrize("allowed", ["localhost", None, ["http://localhost"], ["a:99999"], [1]])
def test_a_bad_allow_private_is_a_usage_error(allowed):
    with pytest.raises(UsageError, match="allow_private"):
        Browser(allow_private=allowed)


@pytest.mark.parametrize("setting", ["TOOLHAND_CHROME", "TOOLHAND_CHROMEDRIVER"])
def test_a_missing_program_names_what_to_install(setting, monkeypatch, tmp_path):
    monkeypatch.setenv(setting, str(tmp_path / "absent"))
    with pytest.raises(UsageError, match="apt install chromium chromium-driver"):
        Browser().open_url("http://localhost/")


def test_reading_needs_an_open_page_and_an_open_browser():
    with Browser() as browser, pytest.raises(LookupError, match="open_url"):
        browser.get_html()
    with pytest.raises(UsageError, match="closed"):
        browser.get_html()


def test_an_upstream_proxy_is_given_the_checked_address_and_its_login():
    def answer():
        with listener.accept()[0] as connection, connection.makefile("rb") as lines:
            heard.extend(iter(lines.readline, b"\r\n"))
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            connection.sendall(lines.read(4))

    heard = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        with tunnel(f"http://a:b@127.0.0.1:{listener.getsockname()[1]}", "::1", 443, 5) as opened:
            opened.sendall(b"ping")
            assert opened.recv(4) == b"ping"
    assert heard[0].startswith(b"CONNECT [::1]:443 ")
    assert b"Proxy-Authorization: Basic YTpi\r\n" in heard
