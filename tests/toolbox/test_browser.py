"""Real Chromium, against pages on loopback."""

import re
import socket
import time
from pathlib import Path
from urllib.parse import parse_qs

import pytest
from scripted import Say
from websites import Site, need_browser

from toolhand.toolbox import Browser

DOCS = Path("/usr/share/doc/python3.11/html/library/stdtypes.html")


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        yield site


@pytest.fixture(scope="module")
def browser(site):
    need_browser()
    with Browser(allow_private=[site.host], timeout=12) as browser:
        yield browser


@pytest.fixture
def private():
    """A server that the browser is not allowed to reach."""
    with Site() as private:
        yield private
    assert private.connections == 0


def number(reading, name):
    return int(re.search(rf"\[(\d+) [^]]*{name}", reading)[1])


def test_one_turn_opens_a_page_and_then_gets_its_html(browser, site, server, go):
    url = site.page(f"<p id=fact>Style {go.__name__}</p>")
    server.script(Say(calls=[("open_url", {"url": url}), ("get_html", "")]), "Done.")
    go(server.agent([browser]), "Look.")
    assert f'<p id="fact">Style {go.__name__}</p>' in server.results()[1]


def test_a_form_is_filled_in_and_sent(browser, site):
    form = f"""<form method=post action={site.page("Thanks")}>
        <label>Name <input name=who value=old></label> <input type=password name=pin value=preset>
        <label for=s>Size</label><select id=s name=size><option>Small<option value=l>Large</select>
        <label><input type=checkbox name=gift> Gift</label> <input type=date name=day>
        <input name=gone value=x> <textarea name=note></textarea> <button>Send</button></form>"""
    reading = browser.open_url(site.page(form))
    browser.type_text(number(reading, "Name"), "Zoë\t'\"</script>😀\n")
    browser.type_text("[name=pin]", "hunter2")
    browser.type_text("day", "2030-02-01")
    browser.type_text("gone", "")
    browser.type_text("note", f"{__file__}\nb")
    browser.select_option("Size", "large")
    reading = browser.click_element("Gift")
    assert all(each in reading for each in ["Zoë", "pin (filled)", "Small / Large (selected)", "Gift (checked)"])
    assert not re.search("hunter2|preset", reading + browser.get_html())
    assert "Thanks" in browser.click_element("Send")
    sent = {name: value for name, [value] in parse_qs(site.posts[-1]).items()}
    assert sent.pop("who") == "Zoë\t'\"</script>😀"
    assert sent == {"pin": "hunter2", "size": "l", "gift": "on", "day": "2030-02-01", "note": f"{__file__}\r\nb"}


def test_tables_shadow_roots_and_frames_are_read_and_worked(browser, site):
    inner = site.page("<input name=q onkeydown=\"if (event.key == 'Enter') document.body.append('Got ' + value)\">")
    page = f"""<table><tr><th>Town<th>Size<tr><td><p>Oslo<td>7</table><p hidden>Unseen</p><iframe src={inner}></iframe>
        <div><template shadowrootmode=open><button onclick="textContent='Pressed'">Deep</button></template></div>"""
    reading = browser.open_url(site.page(page))
    assert "Town | Size\nOslo | 7" in reading
    assert "Unseen" not in reading
    assert "Pressed" in browser.click_element(number(reading, "Deep"))
    assert "Got tea" in browser.type_text("q", "tea", submit=True)
    assert browser.take_screenshot().media_type == "image/png"


def test_a_styled_checkbox_is_worked_through_its_label(browser, site):
    reading = browser.open_url(site.page("<label><input type=checkbox hidden> Agree</label>"))
    assert "checkbox: Agree (checked)" in browser.click_element(number(reading, "Agree"))


def test_a_stale_number_clicks_nothing(browser, site):
    url = site.page("<li><b id=n>Ann</b> <button onclick=\"n.textContent='Bob'\">Delete</button>")
    old = number(browser.open_url(url), "Delete")
    new = number(browser.open_url(url), "Delete")
    with pytest.raises(LookupError, match="read_page"):
        browser.click_element(old)
    assert "Bob" in browser.click_element(new)
    with pytest.raises(LookupError, match="read_page"):  # the same button now deletes someone else
        browser.click_element(new)


def test_bad_targets_get_short_answers(browser, site):
    browser.open_url(site.page("<button>Go</button><button>Go</button><input type=file id=f><select><option>A"))
    with pytest.raises(LookupError, match=r"2 elements match.*\[\d+ button: Go\]"):
        browser.click_element("Go")
    with pytest.raises(LookupError, match="Nothing visible matches"):
        browser.click_element("'); alert(1); //")
    with pytest.raises(ValueError, match="takes no text"):
        browser.type_text("#f", __file__)
    with pytest.raises(ValueError, match="It has: A"):
        browser.select_option("select", "B")
    with pytest.raises(ValueError, match="Downloads are off"):
        browser.open_url(site.page("data", Content_Disposition="attachment"))
    assert "HTTP status: 404" in browser.open_url(f"http://{site.host}/missing")


def test_late_content_is_waited_for(browser, site):
    slow = site.page(lambda: time.sleep(0.5) or "Fetched")
    script = f"""fetch("{slow}").then(r => r.text()).then(text => {{ document.body.append(text);
        setTimeout(() => document.body.innerHTML = "<button onclick=\\"textContent='Done'\\">Late</button>", 900) }})"""
    assert "Fetched" in browser.open_url(site.page(f"<body><script>{script}</script>"))
    assert "Done" in browser.click_element("Late")


def test_dialogs_are_reported_and_confirmed_only_on_request(browser, site):
    page = "<script>alert('Hi')</script><button onclick=\"out.innerText=confirm('Sure?')\">Wipe</button><p id=out>"
    assert "'Hi'" in browser.open_url(site.page(page))
    assert re.search(r"(?s)Sure\?.*false$", browser.click_element("Wipe"))
    assert browser.click_element("Wipe", accept=True).endswith("true")


def test_new_tabs_are_followed_and_going_back_returns(browser, site):
    other = site.page("Second <button onclick=window.close()>Shut</button>")
    browser.open_url(site.page(f"First <a href={other}>Here</a> <a href={other} target=_blank>Tab</a>"))
    for link in ("Here", "Tab"):
        assert "Second" in browser.click_element(link)
        assert "First" in browser.go_back()
    browser.click_element("Tab")
    assert "First" in browser.click_element("Shut")


def test_a_long_page_is_read_whole_in_parts_at_a_fifth_of_its_html(browser, site):
    link = '<a class="stretched-link" href="/items/{0}"><span>Item {0}.</span></a>'
    row = '<div class="card shadow-sm" data-row="{0}">' + link + "</div>"
    browser.open_url(site.page("".join(map(row.format, range(1200)))))
    count = int(re.search(r"Part 1 of (\d+)", browser.read_page())[1])
    whole = "".join(browser.read_page(part=part + 1) for part in range(count))
    assert re.findall(r"Item (\d+)\.", whole) == [str(each) for each in range(1200)]
    assert len(whole) <= len(browser.get_html()) / 5
    assert "Item 1100." in browser.read_page("item 1100")


@pytest.mark.skipif(not DOCS.exists(), reason="needs Debian's python3.11-doc")
def test_one_reading_of_pythons_docs_is_under_a_fifth_of_the_html_and_search_reaches_the_rest(browser, site):
    assert "# Built-in Types" in browser.open_url(site.page(DOCS.read_text(encoding="utf-8")))
    assert len(browser.read_page()) <= len(browser.get_html()) / 5
    assert "set_int_max_str_digits" in browser.read_page("set_int_max")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "a.localhost", "2130706433", "0x7f.1", "[::ffff:7f00:1]"])
def test_a_private_address_is_refused_in_any_spelling(browser, private, host):
    with pytest.raises(ConnectionError, match="private address"):
        browser.open_url(f"http://{host}:{private.server_port}/")


def test_redirects_clicks_and_scripts_cannot_lead_to_a_private_address(browser, site, private):
    secret = private.page("Secret")
    for url in (site.page("", 302, Location=secret), site.page(f"<script>location = '{secret}'</script>")):
        with pytest.raises(ConnectionError, match="private address"):
            browser.open_url(url)
    browser.open_url(site.page(f"Start <a href={secret}>Go</a>"))
    with pytest.raises(ConnectionError, match="private address"):
        browser.click_element("Go")
    assert "Start" in browser.go_back()


def test_nothing_in_a_page_reaches_a_private_address(browser, site, private):
    secret = private.page("Secret")
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        page = f"""<img src={secret}><iframe src={secret}></iframe><link rel=preconnect href={secret}><script>
            const rtc = new RTCPeerConnection({{iceServers: [{{urls: "stun:127.0.0.1:{udp.getsockname()[1]}"}},
              {{urls: "turn:{private.host}?transport=tcp", username: "a", credential: "b"}}]}});
            rtc.createDataChannel(""); rtc.setLocalDescription();
            Promise.allSettled([fetch("{secret}"), new WebTransport("https://127.0.0.1:{udp.getsockname()[1]}").ready,
              new Promise(end => new WebSocket("ws://{private.host}").onclose = end),
            ]).then(() => document.body.innerHTML += "<button>Tried</button>")</script>"""
        browser.open_url(site.page(page))
        assert "Secret" not in browser.click_element("Tried")
        udp.setblocking(False)
        with pytest.raises(BlockingIOError):
            udp.recv(1)


def test_a_page_cannot_lead_to_a_file(browser, site):
    file = Path(__file__).as_uri()
    browser.open_url(site.page(f"<a href={file}>Go</a>"))
    assert "import" not in browser.click_element("Go")
    with pytest.raises(ConnectionError, match="UNSAFE_REDIRECT"):
        browser.open_url(site.page("", 302, Location=file))
