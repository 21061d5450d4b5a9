"""The page, in real Chromium, against the real command."""

import queue
import threading

import pytest
from scripted import Raw, Say, call, calls, sse
from websites import Site

keys = pytest.importorskip("selenium.webdriver.common.keys").Keys


def halting(server, first, rest, go):
    """A streamed answer that stops after `first` until `go` is set. `first` is a multiple of four characters."""

    def chunks(request):
        events = server.format.events(Say(first + rest), request)
        yield from events[: 1 + len(first) // 4]
        go.wait(60)
        yield from events[1 + len(first) // 4 :]

    return lambda request: Raw(chunks(request))


def test_a_chat_shows_its_calls_tables_images_answer_and_timeline(server, web, page):
    server.script(
        calls(call("meet", name="a", other="b"), call("meet", name="b", other="a")),
        calls(call("query", sql="select 'tea' as item, 9007199254740993 as n"), call("picture")),
        "It is **tea**.",
    )
    page.open(web().address)
    page.say("What sells?")
    page.shows(".prose strong", "tea")
    page.reaches("done")
    assert page.texts(".call .name") == ["meet", "meet", "query", "picture"]
    assert page.texts(".call th, .call td") == ["item", "n", "tea", "9007199254740993"]
    assert page.find(".picture img").get_property("naturalWidth") == 1
    assert len(page.texts(".picture")) == 1  # an SVG can hold a script
    assert page.texts(".step .label") == ["model", "meet", "meet", "model", "query", "picture", "model"]
    assert page.texts(".tokens") == ["Tokens: 30 in (6 cached), 15 out"]
    assert page.texts(".figures dd")[2].endswith("s")
    one, two = page.run("return [...document.querySelectorAll('.tool .bar')].map(e => e.getBoundingClientRect())")[:2]
    assert max(one["left"], two["left"]) < min(one["right"], two["right"])
    page.shows("#conversations a", "What sells?")


def test_an_approval_survives_a_reload_and_a_denial_runs_nothing(server, web, page):
    server.script(call("refund", order=7), "Done.", call("refund", order=8), "Not done.")
    page.open((served := web()).address)
    page.say("Refund 7")
    page.shows(".question dd", "7")
    page.driver.refresh()
    assert served.calls() == []
    page.find(".approve").click()
    page.shows(".prose", "Done.")
    page.reaches("done")
    page.say("Refund 8")
    page.find(".question .deny").send_keys(keys.ENTER)
    page.shows(".prose", "Not done.")
    assert served.calls() == ["refund 7"]
    assert page.texts(".call .tag") == ["approved", "denied"]


def test_a_reload_or_a_closed_tab_in_mid_run_loses_nothing_and_repeats_nothing(server, web, page):
    go = threading.Event()
    server.script(call("bake"), halting(server, "One.\n\nTwo.\n\nThre", "e.\n\nFour.", go))
    served, driver = web(), page.driver
    first = driver.current_window_handle
    driver.switch_to.new_window("tab")
    page.open(served.address)
    page.say("Bake")
    page.shows(".progress", "heating up")
    address = driver.current_url
    driver.close()
    driver.switch_to.window(first)
    served.release()
    page.until(lambda: len(server.requests) == 2)

    page.open(address)
    page.shows(".prose", "Thre")
    page.find("#prompt").send_keys("half a thought")
    driver.refresh()
    page.shows(".prose", "Thre")
    assert page.texts(".prose p") == ["One.", "Two.", "Thre"]
    assert page.find("#prompt").get_property("value") == "half a thought"
    go.set()
    page.reaches("done")
    assert page.texts(".prose p") == ["One.", "Two.", "Three.", "Four."]
    assert (page.texts(".user"), served.calls(), len(server.requests)) == (["Bake"], ["bake", "baked"], 2)


def test_stop_keeps_what_was_said_and_the_turn_can_go_on(server, web, page):
    go = threading.Event()
    server.script(halting(server, "Once upo", "n a time", go), "The end.")
    page.open(web().address)
    page.say("A story")
    page.shows(".prose", "Once upo")
    page.find("#stop").click()
    page.shows(".note", "Stopped.")
    go.set()
    page.find(".again").click()
    page.reaches("done")
    assert page.texts(".prose") == ["Once upo", "The end."]


def test_a_list_keeps_its_numbers_and_a_paragraph_its_direction(server, web, page):
    server.script("7. Tea\n12. Rice\n\nשם!\n\nHello!")
    page.open(web().address)
    page.say("Which orders are late?")
    page.reaches("done")
    assert page.run("return [...document.querySelectorAll('.prose li')].map(li => li.value)") == [7, 12]
    assert page.run(
        """return [...document.querySelectorAll('.prose > p, .prose > * > p')].map(p => {
            const range = new Range();
            range.selectNodeContents(p);
            return range.getBoundingClientRect().left > p.getBoundingClientRect().left + 10;
        })"""
    ) == [True, False]


def test_text_from_people_models_and_tools_stays_text(server, web, page):
    with Site() as site:
        url = site.page("")
        markup = f"<script>window.ran = 1</script><img src={url} onerror='window.ran = 1'>"
        links = f"![cat]({url}) [a](javascript:window.ran=1) [b](data:text/html,x) [c](//{site.host}) [d](/api)"
        sql = f'select "{markup}" as "{markup} "'
        server.script(
            calls(call("echo", text=markup), call("query", sql=sql), call("refund", order=1, note=markup)),
            f"{markup}\n\n{links}",
        )
        page.open(web().address)
        page.say(markup)
        page.shows(".question", markup)
        page.find(".approve").click()
        page.reaches("done")
        for place in (".user", ".result", "th", "td", ".prose", "#title", "#conversations", ".turn h3"):
            page.shows(place, markup)
        assert page.texts("body script, #log img, #turns img") == []
        assert page.run("return [window.ran, [...document.querySelectorAll('#log a')].map(a => a.href)]") == [
            None,
            [url],
        ]
        assert site.connections == 0


def test_a_tool_is_tried_through_a_form_made_from_its_schema(server, web, page):
    page.open(web().address)
    page.find("#tools a[href='#tool=ship']").click()
    page.find("[data-name=city]").send_keys("Oslo")
    page.find("[data-name=speed]").send_keys("fast")
    page.find("[data-name=floor]").send_keys("high")
    page.find("[data-name=items]").send_keys("[9007199254740993]\n")
    page.shows(".call[data-state=rejected] .result", "floor")
    page.reaches("done")
    page.find("[data-name=floor]").clear()
    page.find(".run").click()
    page.shows(".result", "(Address(city='Oslo', floor=None), 'fast', [9007199254740993], False, None)")
    assert server.requests == []


def test_a_try_asks_before_an_action_that_needs_approval(web, page):
    page.open((served := web()).address)
    page.find("#tools a[href='#tool=refund']").click()
    page.find("[data-name=order]").send_keys("7\n")
    page.shows(".question", "Run refund?")
    assert served.calls() == []
    page.find(".approve").click()
    page.shows(".result", "Refunded 7")
    page.driver.refresh()
    page.shows(".result", "Refunded 7")
    assert served.calls() == ["refund 7"]


def test_after_a_crash_a_stored_conversation_asks_what_became_of_its_action(server, web, page):
    server.script(call("query", sql="select 1 as one"), call("bake"), "Enjoy.")
    crashed = web("--store", "agent.db")
    crashed.post("say", conversation="c", text="Bake")
    page.until(crashed.calls)
    crashed.process.kill()
    crashed.process.wait()

    page.open((served := web("--store", "agent.db")).address)
    page.find("#conversations a").click()
    page.shows(".question", "Did bake take effect?")
    assert page.texts(".call th, .call td") == ["one", "1"]
    page.find(".question input").send_keys("a loaf")
    page.find(".happened").click()
    page.shows(".prose", "Enjoy.")
    assert (served.calls(), server.results()[-1]) == (["bake"], "a loaf")

    page.find("#delete").click()
    page.driver.switch_to.alert.accept()
    page.find("#welcome")
    assert served.post("conversations").json() == []


def test_the_token_leaves_the_address_and_other_ports_never_see_it(web, page):
    page.open((served := web()).address)
    assert page.driver.current_url == served.origin + "/"
    assert page.driver.get_cookies() == []
    with Site() as site:
        page.driver.get(site.page("<link rel=icon href='data:,'>"))
        assert page.run("return [localStorage.length, document.cookie]") == [0, ""]
    page.driver.get(served.origin)
    page.run("localStorage.clear()")
    page.driver.refresh()
    page.shows("#banner", "needs its token")
    page.open(served.address)


def test_on_a_phone_nothing_is_wider_than_the_screen_and_each_pane_can_be_reached(server, web, page):
    wide = ", ".join(f"'{'w' * 40}' as c{n}" for n in range(9))
    server.script(call("query", sql=f"select {wide}"), "x" * 300 + "\n\n```\n" + "y" * 300 + "\n```")
    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    try:
        page.open(web().address)
        page.say("z" * 100)
        page.reaches("done")
        spill = (
            "return ['html', '#scroller'].map(s => document.querySelector(s)).map(e => e.scrollWidth - e.clientWidth)"
        )
        assert page.run(spill) == [0, 0]
        page.find("#show-timeline").click()
        page.find("button.step").click()
        page.find("#show-menu").click()
        page.find("#tools a").click()
        page.find(".tool-form")
    finally:
        page.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_a_new_piece_leaves_the_blocks_before_it_untouched(server, web, page):
    pieces = queue.SimpleQueue()
    deltas = ({"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in iter(pieces.get, None))
    server.script(Raw(map(sse, deltas)))
    page.open(web().address)
    page.say("A story")
    pieces.put("One.\n\nTwo.\n\nThree")
    page.shows(".prose", "Three")
    page.run("document.querySelector('.prose p').id = 'first'")
    pieces.put(" and\n\n- four\n- five")
    page.shows(".prose li", "five")
    assert page.texts("#first") == ["One."]
    assert page.texts(".prose > *") == ["One.", "Two.", "Three and", "fourfive"]
    page.find("#prompt").send_keys(keys.ESCAPE)
    page.reaches("unfinished")
    pieces.put(None)
