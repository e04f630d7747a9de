"""The history under a wrong clock, on a full disk, and in a damaged file."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

from probewatch.contracts.times import HOUR
from probewatch.history import backlog, database, totals
from probewatch.history.database import DamagedError
from tests.servers.chat import ChatServer
from tests.servers.large_api_server import LargeApiServer
from tests.support.commands import pick, probewatch
from tests.support.disks import fill
from tests.support.history import InProcess, incident, summary, time_at
from tests.support.records import change
from tests.support.serving import Served
from tests.support.waiting import until

pytestmark = pytest.mark.long

DAY = 24 * HOUR
YEAR = 365 * DAY
PAGE_BYTES = 4096
ADDRESSES = [
    *(f"api/v1/{route}" for route in ("changes", "summaries", "problems", "incidents", "findings", "clusters")),
    "api/v1/availability",
    *("", "noisiest", "findings", "incidents", "search?q=web", "incident?id=one", "node?node=node-a"),
    *("pod?namespace=shop&pod=web-1", "workload?namespace=shop&workload=deploy/web"),
]


def failures(first, count, **fields):
    return [change("failing", second / 10, **fields) for second in range(first, first + count)]


def some_of_everything():
    unready = change("pod_unready", 5, cause="readiness_probe")
    return [*failures(0, 300), unready, change("gone", pod="web-2"), summary(failures=7), incident("one", 0, 60)]


def everything_in(served):
    found = [served.items(route, since="30d", limit=1000) for route in ("changes", "summaries", "incidents")]
    noise = [totals.noisiest(served.database, span, None, None, 9) for span in totals.SPANS]
    return found, noise, served.items("problems"), "web-2" in served.view("search", q="web")


def restarted(served, path, second):
    served.writer.commit(with_present=True)
    served.crash()
    return InProcess(path, second).read_states_of(served)


@pytest.mark.parametrize("jump", [YEAR, -YEAR])
@pytest.mark.parametrize("restarts", [False, True])
def test_five_seconds_of_a_wrong_clock_erase_nothing(tmp_path, jump, restarts):
    path = tmp_path / "history"
    served = InProcess(path).add(*some_of_everything())
    served.at(3 * HOUR)
    before = everything_in(served)
    for second in (jump, 3 * HOUR):
        if restarts:
            served = restarted(served, path, second)
        served.set_clock(second)
        served.at(second + 5)
    assert everything_in(served) == before
    assert served.json("changes", since="30d")["basis"]["limits"] == []
    served.at(13 * DAY)
    assert everything_in(served)[0] == before[0]
    served.at(15 * DAY)
    assert everything_in(served)[0] == [[], [], []]


def test_records_from_a_clock_that_is_ahead_do_not_push_out_the_true_ones():
    served = InProcess(most_bytes=2**21).add(*failures(0, 100))
    served.add(*failures(10 * YEAR, 4000, message="x" * 500))
    served.at(HOUR)
    assert served.database.used_bytes <= 2**21
    assert len(served.items("changes", until=time_at(HOUR))) == 100


def test_what_a_clock_that_was_ahead_has_dated_is_neither_news_nor_a_gap_of_a_year():
    served = InProcess().add(summary(failures=7))
    served.set_clock(YEAR)
    served.add(change("gap", HOUR, pod=None, duration_seconds=YEAR), summary(YEAR / HOUR, failures=123456))
    served.add(change("restarted", YEAR, pod="of-next-year"))
    served.set_clock(HOUR + 5)
    assert [each["duration_seconds"] for each in served.items("changes", of_nodes=True)] == [5]
    assert "of-next-year" not in served.view("")
    noisiest = served.view("noisiest")
    assert (">7<" in noisiest, "123" in noisiest) == (True, False)


@pytest.mark.parametrize("seed", range(3))
def test_a_disk_that_is_full_at_times_changes_nothing_in_the_end(small_disk, seed, monkeypatch):
    monkeypatch.setattr(database, "RETRY_AFTER", 0)
    chance = random.Random(seed)
    records = [*some_of_everything(), *(summary(failures=each, revision=each) for each in range(9))] * 2
    chance.shuffle(records)
    path = small_disk / "history"
    served = InProcess(path)
    troubles = set()
    for first in range(0, len(records), 40):
        if chance.random() < 0.6:
            fill(small_disk)
        else:
            (small_disk / "filler").unlink(missing_ok=True)
        served.add(*records[first : first + 40])
        served.at(HOUR)
        served.writer.commit(with_present=chance.random() < 0.5)
        troubles.add(bool(served.writer.trouble))
    assert troubles == {False, True}
    (small_disk / "filler").unlink(missing_ok=True)
    assert everything_in(restarted(served, path, HOUR)) == everything_in(InProcess().add(*records))


def test_what_does_not_fit_into_memory_either_is_a_hole_that_answers_name(small_disk, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_BYTES", 100_000)
    path = small_disk / "history"
    served = InProcess(path)
    fill(small_disk)
    served.add(change("failing")).writer.commit()
    assert served.writer.has_room
    served.add(*failures(1, 3000), change("pod_unready", 400, cause="readiness_probe"))
    assert not served.writer.has_room
    (small_disk / "filler").unlink()
    served = restarted(served, path, 3 * HOUR)
    assert (served.writer.trouble, len(served.items("problems"))) == (None, 1)
    assert served.json("changes", since="1d")["basis"]["unsure"] == [
        "The history lacks records from 2026-03-04 10:00 to 2026-03-04 10:06 UTC, because it could not be written."
    ]
    assert served.json("changes", since="1h")["basis"]["unsure"] == []


def test_serve_alerts_on_a_full_disk_and_says_so_and_writes_again_by_itself(small_disk, services):
    path = small_disk / "history"
    rules = {"PROBEWATCH_RULES": json.dumps({"PodUnready": {"for": "1s"}})}
    with LargeApiServer(1, 1) as api, ChatServer() as chat:
        served = Served(services, api_server=api.url, history_file=path, notify=f"json://{chat.address}", env=rules)
        until(lambda: served.items("changes"), "the first rows")
        fill(small_disk)
        api.turn_unready([0])
        until(lambda: "PodUnready" in str(chat.bodies), "the alert")
        trouble = f"{path} cannot be written (database or disk is full)"
        for address in ("", "api/v1/changes", "api/v1/problems", "status"):
            assert trouble in served.text(address)
        assert len(served.items("problems")) == 1

        (small_disk / "filler").unlink()
        until(lambda: trouble not in served.text("api/v1/changes"), "the history to be written")
        served.process.kill()
        fill(small_disk)
        served.start()
        assert len(pick(served.items("changes"), "pod_unready")) == 1


def written(path):
    served = InProcess(path).add(*some_of_everything())
    served.writer.commit(with_present=True)
    served.crash()
    return path.read_bytes()


def statuses_of(path):
    """Uses all of the history. Every error must name the file and the remedy."""
    try:
        served = InProcess(path)
    except DamagedError as error:
        assert str(error).startswith(f"{path} is damaged")
        return {"refused"}
    statuses = set()
    for address in ADDRESSES:
        status, text, _ = served.get(address)
        statuses.add(status)
        if status == 503:
            assert f"{path} is damaged" in text
            assert "move it away" in text
            assert served.writer.trouble_since
    served.add(*failures(300, 5), change("pod_unready", pod="db-0", workload="StatefulSet/db", cause="readiness_probe"))
    served.at(20 * DAY)
    served.writer.commit(with_present=True)
    assert "StatefulSet/db" in served.view("")
    served.crash()
    return statuses


@pytest.mark.parametrize("length", [8, PAGE_BYTES], ids=["a few bytes", "a page"])
def test_damage_anywhere_in_the_file_is_named(tmp_path, length):
    chance = random.Random(length)
    whole = written(tmp_path / "history")
    statuses = set()
    for page in range(PAGE_BYTES, len(whole), PAGE_BYTES):
        end = page + PAGE_BYTES - chance.randrange(min(400, PAGE_BYTES - length + 1))  # Rows fill a page from its end.
        path = tmp_path / f"damaged-at-{end}"
        path.write_bytes(whole[: end - length] + chance.randbytes(length) + whole[end:])
        statuses |= statuses_of(path)
    assert {"refused", 200, 503} <= statuses <= {"refused", 200, 404, 503}


@pytest.mark.parametrize("damage", ["cut short", "its state changed"])
def test_serve_refuses_a_damaged_file_and_names_the_remedy(tmp_path, services, damage):
    path = tmp_path / "history"
    with LargeApiServer(1, 1) as api:
        served = Served(services, api_server=api.url, history_file=path)
        until(lambda: served.items("changes"), "the first rows")
        served.process.terminate()
        if damage == "cut short":
            path.write_bytes(path.read_bytes()[: 5 * PAGE_BYTES])
        else:
            with closing(sqlite3.connect(path)) as sql, sql:
                (state,) = sql.execute("SELECT value FROM saved WHERE name = 'cluster'").fetchone()
                sql.execute("UPDATE saved SET value = ? WHERE name = 'cluster'", [state.replace(b"node-0", b"node-1")])
        done = probewatch("serve", api_server=api.url, history_file=path, listen=served.url.removeprefix("http://"))
    error = done.stderr.splitlines()[-1]
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert error.startswith(f"probewatch: {path} is damaged")
    assert "move it away" in error
