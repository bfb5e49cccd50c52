"""The status page and its JSON, from a real daemon with 10,000 links, in a real browser."""

import json
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.deploy.parts import snapshot
from tests.rig import Daemon, Mosquitto, Wire, example_link, program, until

MARKUP = '<img src=x onerror="document.title=1">&%2e ü'
QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"
LINKS = 10_000


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("status")
    with (
        Mosquitto(folder).start() as broker,
        Daemon(folder, broker.url, {"*": example_link()}).start() as daemon,
        Wire(broker.port, "headend/status") as wire,
    ):
        wire.send("fine", snapshot(3))
        wire.send("held", snapshot(1))
        wire.publish("headend/links/held/control", {"pin": 8, "seconds": 3600})
        refused, left = {"event": "arrival", "user": 1}, {"event": "departure", "user": "secret-0"}
        wire.send("Packed", [snapshot(10), refused, left])
        wire.send("spilling", snapshot(12))
        wire.send(MARKUP, {"event": "arrival", "user": "secret-1"})
        for users in [1, 9] * 6 + [1]:
            wire.send("thirsty", snapshot(users))
            until(lambda users=users: detail(daemon, "thirsty").get("users") == users)
        empty = json.dumps(snapshot(0))
        for number in range(LINKS - 6):
            wire.client.publish(f"headend/links/idle-{number}/events", empty)
        until(lambda: overview(daemon, limit=0)["total"] == LINKS, 60)
        yield daemon, wire


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET.split())


@pytest.fixture
def page(browser, hub):
    page, home, faults = browser.new_page(), f"http://127.0.0.1:{hub[0].port}/", []
    expect.set_options(timeout=20_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
    page.on("request", lambda request: request.url.startswith(home) or faults.append(request.url))
    assert "default-src 'none'" in page.goto(home).headers["content-security-policy"]
    yield page
    page.close()
    assert not faults


def overview(daemon, **query):
    return json.loads(daemon.get(f"/api/links?{urlencode(query)}")[1])


def detail(daemon, name):
    return json.loads(daemon.get(f"/api/link?{urlencode({'name': name})}")[1])


def test_every_link_is_listed_worst_first(hub):
    links = overview(hub[0], limit=50_000)["links"]
    assert len({link["link"] for link in links}) == LINKS
    assert [(link["link"], link["condition"]) for link in links[:5]] == [
        *(("spilling", "overfull"), ("Packed", "full"), ("thirsty", "starved")),
        *((MARKUP, "warmup"), ("held", "pinned")),
    ]
    found = overview(hub[0], search="IDLE-12", limit=3)
    assert (found["total"], found["matched"], len(found["links"])) == (LINKS, 111, 3)


def test_a_link_agrees_with_its_bucket_and_names_no_user(hub):
    link = detail(hub[0], "thirsty")
    seqs = [decision["seq"] for decision in link["decisions"]]
    assert seqs == list(range(link["seq"], 0, -1))
    assert link["recent_updates"] == link["seq"]
    earned = link["recent_seconds"] * 50 / 3600
    assert link["tokens"] == pytest.approx(10 + earned - link["seq"], abs=0.05)
    assert link["oldest_user_seconds"] == pytest.approx(link["recent_seconds"])
    assert detail(hub[0], "idle-1")["oldest_user_seconds"] is None
    assert "secret" not in json.dumps([link, overview(hub[0])])


def test_bad_requests_are_told_why(hub):
    for path, code in (("links?limit=-1", 400), ("links?limit=%C2%B2", 400), ("link?name=no", 404)):
        status, text = hub[0].get(f"/api/{path}")
        assert (status, list(json.loads(text))) == (code, ["error"])


def test_search_choose_and_watch_a_link(page, hub):
    expect(page.locator("#shown")).to_have_text("100 of 10,000 links, worst first.")
    expect(page.locator("#name")).to_have_text("spilling")
    page.click("#more")
    expect(page.locator("#links tr")).to_have_count(200)
    page.fill("#search", "FINE")
    expect(page.locator("#links tr")).to_have_count(1)
    page.click("#links td.ok")
    expect(page.locator("#users")).to_have_text("3 users")
    expect(page.locator("#decisions tr").first).to_contain_text("slack")

    hub[1].send("fine", snapshot(8))
    expect(page.locator("#users")).to_have_text("8 users")
    expect(page.locator("#decisions tr").first).to_contain_text("growth")
    expect(page.locator("#tokens b")).to_contain_text("of 10")
    heights = page.get_attribute("#chart path.users", "d").split("V")
    assert float(heights[-1]) < float(heights[1].split("H")[0])  # up is towards zero

    page.route("**/api/**", lambda route: route.abort())
    page.fill("#search", "")
    expect(page.locator("#trouble")).to_contain_text("does not answer")


def test_a_name_stays_text_and_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("#name")).to_have_text(MARKUP)
    page.reload()
    expect(page.locator("#name")).to_have_text(MARKUP)
    assert (page.title(), page.locator("img").count()) == ("headend", 0)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
