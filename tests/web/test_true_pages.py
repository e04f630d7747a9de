"""The page tells the state that held in any span and in any zone, in a real Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from probewatch.contracts.times import HOUR, parse_time
from probewatch.core.links import link
from tests.model.simulation import TEN_O_CLOCK
from tests.servers.browser import PHONE, open_page
from tests.support.history import InProcess, incident, listening, recorded, summary, time_at
from tests.support.records import change, event

UNREADY = {"cause": "readiness_probe"}
READINESS = {"container": "app", "probe": "readiness"}
SUMMER_ENDS = parse_time("2026-10-25T01:00Z") - TEN_O_CLOCK
TONES = """lane => [0.1, 0.5, 0.9].map(share => {
    const track = lane.querySelector('.track').getBoundingClientRect(), x = track.left + share * track.width;
    const covers = span => span.getBoundingClientRect().left <= x && x <= span.getBoundingClientRect().right;
    return [...lane.querySelectorAll('.span')].findLast(covers)?.classList[1] ?? null })"""


def of(name, number=1):
    return {"pod": f"{name}-{number}", "workload": f"Deployment/{name}"}


def troubles():
    """Each workload is named for its fault."""
    served = InProcess(second=3000)
    served.add(*(change("found_ready", **of(name)) for name in ("flaky", "dead", "busy", "looping", "deleted")))
    served.add(change("failing", 5, failures=1, episode_id="a", **READINESS, **of("flaky")))
    served.add(change("recovered", 9, cause="failing", failures=1, episode_id="a", **READINESS, **of("flaky")))
    stopped = {"cause": "container_stopped", "evidence": ("container app is not running",)}
    served.add(change("passed", 1, **READINESS, **of("dead")), change("pod_unready", 1500, **stopped, **of("dead")))
    served.add(change("blocked", 20, cause="image_pull", container="app", **of("blocked")))
    served.add(change("blocked", 20, cause="crash_loop", container="app", **of("looping")))
    served.add(change("failed", 50, failures=3, **READINESS, **of("deleted")))
    served.add(change("pod_unready", 50, **UNREADY, **of("deleted")), change("gone", 200, **of("deleted")))
    served.add(change("pod_unready", 30, **UNREADY, **of("busy")))
    served.add(*(change("cause_changed", 2000 + second, **READINESS, **of("busy")) for second in range(700)))
    served.add(*(change("found_ready", **of("large", number)) for number in range(80)))
    served.add(*(summary(-1, failures=1 + number, **of(f"noisy{number}")) for number in range(60)))
    served.at(3000)
    return served


def across_the_end_of_summer_time():
    served = InProcess(second=SUMMER_ENDS + 6 * HOUR).add(change("found_ready", SUMMER_ENDS - 30 * HOUR))
    began = SUMMER_ENDS - 1800
    served.add(change("failed", began, failures=3, **READINESS), change("pod_unready", began, **UNREADY))
    served.add(change("passed", began + HOUR, failures=360, **READINESS), change("pod_ready", began + HOUR))
    return served.add(incident("night", began, began + HOUR))


@pytest.fixture(scope="module")
def troubled():
    with listening(troubles) as url:
        yield url


def workload(name, namespace="shop", **span):
    return link("workload", namespace=namespace, workload=f"deploy/{name}", **span)


def tones(page, name=None):
    """What a lane shows near its beginning, in its middle and near its end. Without a name, it is the pod's own."""
    lane = page.locator(f".lane[id$='{name}']" if name else ".pod > .lane").first
    return lane.evaluate(TONES)


def test_the_middle_of_an_outage_shows_the_outage(browser, demo):
    span = {"since": "2026-12-25T17:46:00Z", "until": "2026-12-25T17:48:00Z"}
    with open_page(browser) as page:
        page.goto(f"{demo.url}/{workload('elm', 'default', **span)}")
        assert tones(page) == tones(page, "readiness") == ["bad"] * 3
        expect(page.locator("#heading")).to_contain_text("0 of 1 ready at the end of the span")
        expect(page.locator("#totals")).to_contain_text("2mdown, in 1 outage")
        expect(page.locator("#verdict")).to_contain_text("already unready, since 17:45, and stayed so throughout")
        expect(page.locator("main")).not_to_contain_text(re.compile("No probe reached|No change is|Check it"))
        expect(page.locator(".throttling .throttled")).to_have_count(1)
        page.locator(".pod .owner a").click()
        expect(page.locator("#heading")).to_contain_text("Unready at the end of the span")
        page.get_by_role("link", name="Now", exact=True).click()
        expect(page.locator("#basis")).to_contain_text("as it was at 25 Dec 2026 17:48:00 UTC")
        expect(page.locator(".problem[id*='/elm/']")).to_contain_text("0 of 1 ready")
        expect(page.locator("#problems > .incident")).to_contain_text("3 problems")
        page.get_by_role("link", name="Go to the end").click()
        expect(page.locator("h1")).to_have_text("4 problems")
        expect(page.locator("#problems .card")).to_have_count(4)


def test_a_lane_is_green_only_while_all_is_known_to_be_well(browser, troubled):
    with open_page(browser) as page:

        def lane(name, which=None):
            page.goto(troubled + workload(name, since=time_at(0)))
            return tones(page, which)

        assert lane("flaky", "readiness") == ["flaky"] * 3
        assert (lane("dead", "readiness")[::2], tones(page)[::2]) == (["good", None], ["good", "bad"])
        assert lane("blocked") == tones(page, "blocked") == ["bad"] * 3
        assert (lane("busy"), tones(page, "readiness")[0]) == (["bad"] * 3, "cut")
        assert lane("looping") == ["good"] * 3
        expect(page.locator("#heading")).to_contain_text("1 of 1 ready now, with a problem")
        expect(page.locator(".problem h3")).to_contain_text(re.compile("Unstable.*1 pod affected, 1 of 1 ready", re.S))
        lane("deleted")
        expect(page.locator("#verdict")).to_contain_text("Was unready from 10:00 until it left at 10:03")
        expect(page.locator("#verdict")).not_to_contain_text(re.compile("has been|last seen", re.I))
        page.goto(troubled + workload("large"))
        expect(page.locator("#healthy > summary")).to_have_text("80 pods had no trouble in this span")
        assert page.evaluate("document.documentElement.scrollHeight") < 1600


def test_noisiest_has_the_running_hour_and_every_row_and_a_mistyped_name_is_no_all_clear(browser, troubled):
    with open_page(browser) as page:
        page.goto(troubled + link("noisiest", span="day"))
        expect(page.locator(".pager")).to_contain_text("1 to 50 of 62")
        page.get_by_role("link", name="The next ones").click()
        expect(page.locator("tr[id*='/deleted/']")).to_contain_text("≥3")
        page.goto(troubled + link("noisiest", namespace="shop", skip=50))
        expect(page.locator("tr[id*='/deleted/']")).to_contain_text("≥3")
        for view in ("", "noisiest", "incidents", "findings"):
            page.goto(troubled + link(view, namespace="shpo"))
            expect(page.locator("#unsure")).to_contain_text("Check the name")
        assert page.goto(troubled + link("api/v1/changes", kind="restart")).status == 400


def test_search_takes_a_kind_and_any_part_of_a_deleted_pod(browser, troubled):
    with open_page(browser) as page:
        for text, workloads, pods in (("deploy/dea", 1, 0), ("sts/dead", 0, 0), ("eted-1", 0, 1), ("Deployment", 0, 0)):
            page.goto(troubled + link("search", q=text))
            assert [page.locator(each).count() for each in ("#workloads tbody tr", "#pods tr[id]")] == [workloads, pods]


def test_saved_events_do_not_say_that_a_threshold_was_not_reached(browser, folder):
    (folder / "events.json").write_text(json.dumps(event(count=2000)))
    with listening(lambda: recorded(folder / "events.json")) as url, open_page(browser) as page:
        page.goto(url + link("pod", namespace="shop", pod="web"))
        expect(page.locator("#verdict")).to_contain_text("failed at least 2000 times")
        expect(page.locator("main")).not_to_contain_text(re.compile("No probe reached|below the threshold"))


def test_the_worst_problem_is_on_a_phones_first_screen_in_words(browser, demo):
    with open_page(browser, PHONE) as page:
        page.goto(demo.url)
        worst = page.locator(".problem").first.bounding_box()
        assert worst["y"] + worst["height"] < PHONE["height"]
        for view in ("", "findings", "noisiest", "incidents", workload("gorse", "default")):
            page.goto(f"{demo.url}/{view}")
            assert re.findall(r"\b[a-z]+_[a-z_0-9]+\b", page.locator("main").inner_text()) == []


def test_a_reader_in_berlin_when_summer_time_ends(browser):
    with listening(across_the_end_of_summer_time) as url, open_page(browser, timezone_id="Europe/Berlin") as page:
        span = page.locator("#span")

        def choose(since, until):
            page.locator("#choose").evaluate("details => details.open = true")
            page.get_by_label("Since").fill(since)
            page.get_by_label("Until").fill(until)
            page.get_by_role("button", name="Apply").click()

        page.goto(url + workload("web"))
        expect(span).to_have_text("24 Oct 2026 09:00:00 CEST to 25 Oct 2026 08:00:00 CET")
        expect(page.locator("#verdict")).to_contain_text("Was unready at 25 Oct 02:30 CEST for 1h")
        expect(page.locator(".incident")).to_contain_text("02:30:00 CEST to 25 Oct 2026 02:30:00 CET")

        choose("0:30", "04:00")
        page.wait_for_url("**since=2026-10-24T22%3A30%3A00Z&until=2026-10-25T03%3A00%3A00Z")
        ticks = page.locator("#over-time .axis span").all_inner_texts()
        assert ticks == ["01:00 CEST", "02:00 CEST", "02:00 CET", "03:00 CET"]
        chosen = span.inner_text()

        choose("25 Oct 2026 02:45:00 CEST", "25 Oct 02:15 CET")
        expect(page.locator("#totals")).to_contain_text("30mdown")
        choose("2026-03-29 02:30", "")
        expect(page.locator("#mistake-since")).to_contain_text("There is no 29 Mar 2026 02:30 in Europe/Berlin")
        expect(page.locator("#totals")).to_contain_text("30mdown")
        page.go_back()
        page.go_back()
        expect(span).to_have_text(chosen)

        track = page.locator(".replicas .track").bounding_box()
        page.mouse.move(track["x"] + track["width"] * 0.25, track["y"] + 20)
        page.mouse.down()
        page.mouse.move(track["x"] + track["width"] * 0.5, track["y"] + 20)
        page.mouse.up()
        expect(span).to_have_text(re.compile(r"25 Oct 2026 01:3[78]:\d\d to 02:4[45]:\d\d CEST"))
        page.locator("#zone").click()
        page.get_by_role("link", name="Incidents").click()
        expect(span).to_have_text(re.compile(r"24 Oct 2026 23:3[78]:\d\d UTC to 25 Oct 2026 00:4[45]:\d\d UTC"))

        page.get_by_role("link", name="1h", exact=True).click()
        page.locator("#pin").click()
        page.wait_for_url("**since=2026-10-25T06%3A00%3A00Z&until=2026-10-25T07%3A00%3A00Z*")
