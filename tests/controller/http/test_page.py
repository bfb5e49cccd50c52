"""The status page in a real browser, on a real daemon."""

import re
import signal
import time
from statistics import median

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.controller.http.parts import MARKUP, arrival, running_hub
from tests.deploy.parts import snapshot
from tests.rig import Process, example_link, free_port, listening, program, until

QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"
PHONE = {"width": 360, "height": 700}
TIME = r"\d\d:\d\d:\d\d"
PIXELS = """([chart, name]) => {
  // Where a colour of the theme shows on a chart, as shares of the plot's width and height.
  const figure = document.querySelectorAll("#charts figure")[chart];
  const [canvas, area] = [figure.querySelector("canvas"), figure.querySelector(".u-over")];
  const { offsetLeft: left, offsetTop: top, offsetWidth: width, offsetHeight: height } = area;
  const { data } = canvas.getContext("2d").getImageData(left, top, width, height);
  const hex = getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
  const wanted = (hex + "ff").slice(1, 9).match(/../g).map((pair) => parseInt(pair, 16));
  const found = [];
  for (let at = 0; at < data.length / 4; at++) {
    if (wanted.every((value, part) => Math.abs(data[4 * at + part] - value) < 12))
      found.push([(at % width) / width, 1 - Math.floor(at / width) / height]);
  }
  return found;
}"""
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen 127.0.0.1:%d;
        default_type application/json;
        location /noc/hub/ {
            if (-f %s) { return 502 '{"error": "bad gateway"}'; }
            proxy_pass %s;
        }
    }
}
"""


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET.split())


@pytest.fixture
def hub(tmp_path):
    with running_hub(tmp_path) as hub:
        yield hub


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(), []
    expected = re.compile("Failed to load|willReadFrequently")
    page.on("pageerror", faults.append)
    page.on("console", lambda line: expected.search(line.text) or faults.append(line.text))
    page.on("request", lambda asked: "//127.0.0.1:" in asked.url or faults.append(asked.url))
    yield page
    page.close()
    assert not faults


def pixels(page, colour, chart=0):
    return page.evaluate(PIXELS, [chart, colour])


def names(page):
    return page.locator("#links a").all_text_contents()


def next_polls(page):
    """By the second request, an answer that was asked for after now has been shown."""
    for _ in range(2):
        page.wait_for_event("request", lambda request: "api/links" in request.url)


def test_watch_a_link_whose_name_stays_text_on_a_phone(page, hub):
    hub.fill(MARKUP, 3)
    page.set_viewport_size(PHONE)
    assert "default-src 'none'" in page.goto(hub.url).headers["content-security-policy"]
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("#name")).to_have_text(MARKUP)
    hub.fill(MARKUP, 8)
    expect(page.locator("#meaning")).to_contain_text("8 users at")
    expect(page.get_by_text("growth: making room for more users")).to_be_visible()
    expect(page).to_have_title(re.compile("Healthy · last event (just now|.*s ago) · headend"))
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert not re.search("level|seq|mean stay", page.inner_text("body"), re.IGNORECASE)


@pytest.mark.slow
def test_a_peak_shows_after_a_reload_and_users_show_on_equal_channels(page, hub):
    hub.pin("node-1", 100)
    hub.fill("node-1", 20)
    hub.wire.send("node-1", [snapshot(100), snapshot(20)])
    page.goto(f"{hub.url}#link=node-1")
    page.reload()
    expect(page.locator("#charts .legend").first).to_contain_text("peak 100")
    until(lambda: any(y > 0.6 for _, y in page.evaluate(PIXELS, [0, "users"])))
    expect(page.locator("#rates")).to_contain_text(re.compile(r"minimum20\skbps.*headend20\skbps"))
    expect(page.locator("#rates .ideal")).to_contain_text(re.compile(r"100\skbps"))

    hub.fill("node-2", 100)
    page.goto(f"{hub.url}#link=node-2")
    expect(page.locator("#name")).to_have_text("node-2")
    until(lambda: min(len(pixels(page, "users")), len(pixels(page, "channels"))) > 300)


@pytest.mark.slow
def test_a_fade_is_not_shaded_as_idle(page, hub):
    hub.pin("node-1", 100)
    hub.wire.send("node-1", [snapshot(20), {"event": "capacity", "bps": 1e6}])
    page.goto(f"{hub.url}#link=node-1")
    expect(page.locator("#tiles")).to_contain_text(re.compile(r"faded from 2\sMbps"))
    expect(page.locator("#charts figure")).to_have_count(4)

    def heights(colour):
        return [108 * y for x, y in pixels(page, colour) if 0.8 < x < 0.85]

    def middles():
        return [median(heights(colour) or [0]) for colour in ("idle", "faded")]

    # The first period is a mean that starts before the pin.
    until(lambda: middles() == pytest.approx([35, 75], abs=4), 60)


@pytest.mark.slow
def test_a_stopped_broker_makes_figures_old_and_leaves_a_hole(page, hub):
    hub.fill("node-1", 20)
    page.set_viewport_size(PHONE)
    page.goto(f"{hub.url}#link=node-1")
    until(lambda: (hub.ask("history", name="node-1")["total"] or {}).get("seconds", 0) > 2)
    expect(page.locator("#verdict")).to_have_text("Healthy")
    tag = page.locator("#conditions .ok")
    green = tag.evaluate("tag => getComputedStyle(tag).color")
    hub.broker.kill()
    expect(page).to_have_title(re.compile(f"Not ready · figures are old, from {TIME}"))
    expect(tag).not_to_have_css("color", green)
    page.locator("#decisions").scroll_into_view_if_needed()
    expect(page.locator("#age")).to_be_in_viewport(ratio=1)
    until(lambda: max(x for x, _ in pixels(page, "users")) < 0.6, 60)

    hub.broker.start()
    expect(page.locator("#gaps")).to_contain_text(re.compile(f"Outage at {TIME}.*not connected"))
    expect(page.locator("#notices")).to_contain_text("Messages may have been lost")
    page.reload()
    expect(page.locator("#charts figure")).to_have_count(4)
    until(lambda: max((x for x, _ in pixels(page, "users")), default=0) > 0.9)
    gap, line = page.evaluate(
        f"['gap', 'users'].map((name) => ({PIXELS})([0, name]).filter(([, y]) => y > 0.05))"
    )
    # The colour of a gap also occurs at the edges of lines, so take its widest columns.
    columns = [x for x, _ in gap]
    inside = [x for x in set(columns) if columns.count(x) > 50]
    assert not [x for x, _ in line if min(inside) + 0.02 < x < max(inside) - 0.02]
    assert min(x for x, _ in line) < min(inside)


@pytest.mark.slow
def test_rows_keep_their_places_until_asked_and_back_returns(page, hub):
    hub.wire.flood((f"links/n{number:03}/events", snapshot(10)) for number in range(150))
    hub.wire.flood((f"links/n{number}/events", snapshot(5)) for number in range(150, 300))
    hub.fill("n299", 5)
    page.goto(hub.url)
    expect(page.locator("#name")).to_have_text("n000")
    before = names(page)
    page.focus("#filter")
    for _ in range(3):
        page.keyboard.press("Tab")
    focused = page.evaluate("document.activeElement.textContent")
    aim = page.locator("#links tr").nth(7).bounding_box()

    hub.wire.flood((f"links/n{number:03}/events", snapshot(4)) for number in range(150))
    hub.wire.flood((f"links/n{number}/events", snapshot(12)) for number in range(150, 300))
    hub.fill("n299", 12)
    expect(page.locator("#links tr").nth(99)).to_contain_text("4 / 10")
    expect(page.locator("#shown")).to_contain_text("order is old")
    assert names(page) == before
    page.keyboard.press("Enter")
    expect(page.locator("#name")).to_have_text(focused)
    page.mouse.click(aim["x"] + aim["width"] - 20, aim["y"] + 10)
    expect(page.locator("#name")).to_have_text(before[7])
    for name in focused, "n000":
        page.go_back()
        expect(page.locator("#name")).to_have_text(name)

    page.click("#sort")
    expect(page.locator("#links a").first).to_have_text("n150")
    page.click("#next")
    expect(page.locator("#links a").first).to_have_text("n250")


@pytest.mark.slow
def test_search_and_filter_live_in_the_url_and_long_names_differ_on_a_phone(page, hub):
    long = [f"Région-Île-de-France-{'répartiteur-' * 5}{end}" for end in "abc"]
    for name, users in zip([*long, "other"], [3, 3, 12, 3], strict=True):
        hub.fill(name, users)
    hub.pin(long[2], 5)
    page.set_viewport_size(PHONE)
    page.goto(hub.url)
    expect(page.locator("#meaning")).to_contain_text(re.compile("12 users.*room for 10.*pinned"))
    page.locator("#search").press_sequentially("REGION-ile", delay=30)
    expect(page.locator("#links tr")).to_have_count(3)
    for cell in page.locator("#links td:first-child").all():
        assert cell.evaluate("cell => cell.scrollWidth <= cell.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    page.select_option("#filter", "pinned")
    page.reload()
    expect(page.locator("#links .condition")).to_have_text(["overfull", "pinned"])
    expect(page.locator("#search")).to_have_value("REGION-ile")
    page.goto(f"{hub.url}#link=none&span=x&page=-1&condition=x")
    expect(page.locator("#missing")).to_contain_text("no link named “none”")


@pytest.mark.slow
def test_after_a_restart_the_last_decision_shows_with_its_date(page, hub):
    hub.fill("quiet", 3)
    hub.wire.send("plans-1", [arrival(1, "gold"), arrival(2, "basic")])
    until(lambda: hub.link("plans-1").get("users") == 2)
    page.goto(f"{hub.url}#link=quiet")
    expect(page.locator("#worth")).to_contain_text("allowed because the link can save up 10 tokens")
    hub.daemon.stop()
    expect(page).to_have_title(re.compile(f"No answer · figures are old, from {TIME}"))
    hub.daemon.start()
    expect(page.locator("#verdict")).to_have_text("Healthy")
    expect(page.locator("#period")).to_contain_text("when the daemon started")
    expect(page.locator("#decisions td")).to_have_text(
        [re.compile(f"^{TIME}$"), "–", str(hub.link("quiet")["channels"]), re.compile("^slack")]  # noqa: RUF001
    )
    page.clock.set_fixed_time(time.time() + 86400)
    expect(page.locator("#decisions td").first).to_have_text(re.compile(rf"^\d+ \w+.* {TIME}$"))

    page.get_by_role("link", name="plans-1").click()
    expect(page.locator("#classes td:first-child")).to_have_text(["gold", "basic"])
    expect(page.locator("#decisions")).to_contain_text("a newcomer's first rate")
    expect(page.locator("#worth")).to_contain_text("retunes")
    until(lambda: pixels(page, "users") and pixels(page, "got", chart=1))
    assert "secret" not in page.content()


@pytest.mark.slow
def test_refused_events_and_a_suspended_daemon_show_with_their_causes(page, tmp_path):
    with running_hub(tmp_path, {"a": example_link()}) as hub:
        page.goto(hub.url)
        expect(page).to_have_title("Healthy · no event yet · headend")
        hub.wire.send("<b>", [arrival(1), arrival(2)])
        expect(page.locator("#notices li")).to_have_count(1)
        hub.wire.send("a", {"event": "arrival"})
        expect(page.locator("#notices li")).to_contain_text(
            [
                re.compile(r"2 events refused \(unknown link\).*links/<b>/events: no entry"),
                re.compile(r"1 event refused \(invalid\).*`user`"),
            ]
        )
        expect(page.locator("header")).to_contain_text(re.compile("Needs attention.*refused", re.S))
        hub.daemon.signal(signal.SIGSTOP)
        expect(page.locator("#verdict")).to_have_text("No answer")
        hub.daemon.signal(signal.SIGCONT)
        expect(page.locator("#gaps")).to_contain_text("Outage at")


@pytest.mark.slow
def test_it_works_under_a_proxys_sub_path_and_outlives_its_errors(page, hub, tmp_path):
    port, broken, config = free_port(), tmp_path / "broken", tmp_path / "nginx.conf"
    config.write_text(NGINX % (port, broken, hub.url))
    hub.fill("a b&c", 3)
    with Process([program("nginx"), "-p", tmp_path, "-c", config], tmp_path / "nginx.log") as nginx:
        nginx.spawn()
        until(lambda: listening(port))
        page.goto(f"http://127.0.0.1:{port}/noc/hub")
        page.get_by_role("link", name="a b&c").click()
        expect(page.locator("#meaning")).to_contain_text("3 users")
        expect(page.locator("#charts canvas")).to_have_count(4)
        broken.touch()
        expect(page.locator("#notices")).to_contain_text("HTTP 502")
        next_polls(page)
        expect(page.locator("#verdict")).to_have_text("No answer")
        expect(page.locator("#missing")).to_be_hidden()
        broken.unlink()
        hub.fill("a b&c", 8)
        expect(page.locator("#meaning")).to_contain_text("8 users")
        expect(page.locator("#verdict")).to_have_text("Healthy")
        page.click("#json")
        expect(page.locator("body")).to_contain_text('"link":"a b&c"')
