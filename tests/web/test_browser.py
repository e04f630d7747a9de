"""The page of a recording, in a real Chromium."""

import json

import pytest
from playwright.sync_api import expect

from probewatch.core.links import link
from tests.servers.browser import PHONE, open_page
from tests.support.records import event
from tests.support.serving import Served

HOSTILE = "</code></td><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}\x1b[2J\u202e" + "w" * 300
HOSTILE_NAME = 'a"><b id=x>&amp;/?#%20'
TOKEN = "correct-horse-battery"


def every_view(demo):
    (incident, *_) = demo.items("incidents")
    own = {"namespace": "default"}
    return [
        *(link(view) for view in ("", "incidents", "findings", "noisiest", "search")),
        link("search", q="e"),
        link("", until="3m"),
        link("workload", workload="Deployment/cedar", **own),
        link("pod", pod=incident["pods"][0].partition("/")[2], **own),
        link("node", node="lab-node"),
        link("incident", id=incident["incident_id"]),
    ]


def test_from_a_problem_to_its_patch_and_back(browser, demo):
    with open_page(browser, permissions=["clipboard-read", "clipboard-write"]) as page:
        page.goto(demo.url)
        page.locator(".problem").get_by_role("link", name="default/Deployment/moss").click()
        page.get_by_role("button", name="Copy the patch").click()
        expect(page.get_by_role("button", name="Copy the patch")).to_have_text("Copied")
        (finding,) = demo.items("findings", workload="moss")
        command = page.evaluate("navigator.clipboard.readText()")
        assert command.startswith("kubectl patch deployment/moss -n default -p '")
        assert json.loads(command.split("'")[1]) == finding["patch"]
        assert page.locator(".latency line.mean").count() and page.locator(".latency line.timeout").count()

        marks = page.locator(".lane .mark").count()
        page.locator("#span").click()
        page.get_by_label("Since").fill("1m")
        page.get_by_label("Since").press("Enter")
        page.wait_for_url("**since=1m*")
        page.reload()
        expect(page.get_by_label("Since")).to_have_value("1m")
        assert 0 < page.locator(".lane .mark").count() < marks
        page.go_back()
        expect(page.locator(".lane .mark")).to_have_count(marks)
        page.go_back()
        expect(page.locator("h1")).to_have_text("4 problems")


def test_by_keyboard_alone(browser, demo):
    with open_page(browser) as page:
        page.goto(demo.url)
        page.keyboard.press("/")
        page.keyboard.type("Cedar\n")
        page.wait_for_url("**/search?q=Cedar")
        for key in ("Tab", "Enter", "Tab"):
            page.keyboard.press(key)
        expect(page.locator(":focus")).to_have_text("Workload")
        for _ in range(6):  # These are the other headings that sort the table.
            page.keyboard.press("Tab")
        expect(page.locator(":focus")).to_have_text("default/Deployment/cedar")
        page.keyboard.press("Enter")
        page.wait_for_url("**/workload?*")
        page.get_by_text("Skip the chart").focus()
        for key in ("Tab", "Tab"):
            page.keyboard.press(key)
        expect(page.locator(".mark:focus .details")).to_be_visible()
        expect(page.locator(".details:visible")).to_contain_text("UTC")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_view_fits_a_phone_and_has_a_sign_beside_each_colour(browser, demo, scheme):
    signs = """[...document.querySelectorAll('.kind')].map(each => {
        const style = getComputedStyle(each, '::before'); return [style.color, style.content] })"""
    pairs = set()
    with open_page(browser, PHONE, color_scheme=scheme) as page:
        for view in every_view(demo):
            assert page.goto(f"{demo.url}/{view}").ok
            page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], view
            pairs |= set(map(tuple, page.evaluate(signs)))
        is_white = page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    assert is_white == (scheme == "light")
    assert len(pairs) == len({sign for _, sign in pairs}) == 4


def test_hostile_text_stays_text_behind_a_token_and_a_prefix_and_a_restart_is_told(browser, services, folder):
    saved = event(f"Readiness probe failed: {HOSTILE}")
    saved["involvedObject"]["name"] = HOSTILE_NAME
    (folder / "events.json").write_text(json.dumps(saved))
    served = Served(services, recording=folder / "events.json", path_prefix="/pw", env={"PROBEWATCH_WEB_TOKEN": TOKEN})
    with open_page(browser, PHONE, http_credentials={"username": "sre", "password": TOKEN}) as page:
        page.goto(f"{served.url}/pw")
        expect(page.locator("#unsure")).to_contain_text("no pod's status")
        page.locator("#latest").get_by_role("link", name=HOSTILE_NAME).click()
        expect(page.locator("h1")).to_have_text(f"Pod {HOSTILE_NAME}")
        assert "/pw/pod?" in page.url

        served.process.kill()
        expect(page.get_by_role("alert")).to_contain_text("Disconnected", timeout=60_000)
        assert page.title() == "Disconnected · probewatch"
        served.start()
        expect(page.get_by_role("alert")).to_be_hidden(timeout=60_000)
        assert page.title().startswith("shop/")

        expect(page.locator(".changes .text")).to_contain_text(r"<script>alert(2)</script>{{7*7}}\x1b[2J\u202ewww")
        assert page.locator("main img, main script, #x").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        page.goto(f"{served.url}/pw/{link('search', q=HOSTILE[:80])}")
        assert page.locator("img, main script").count() == 0
