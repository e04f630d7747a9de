"""A history and its answers in the test's own process."""

import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlencode

from probewatch.contracts.answers import Incident, WorkloadName
from probewatch.contracts.records import Change, Summary
from probewatch.contracts.states import StateKey, Update, WorkloadRecord
from probewatch.contracts.times import HOUR, rfc3339, to_datetime
from probewatch.core.problems.retelling import Retelling
from probewatch.embedded.replay import read_batches
from probewatch.history.database import Database
from probewatch.history.retention import Retention
from probewatch.history.writer import HistoryWriter
from probewatch.settings import Settings
from probewatch.sources.files.reading import Skipped
from probewatch.web.access import Access
from probewatch.web.answers.findings import Findings
from probewatch.web.answers.problems import Problems
from probewatch.web.app import make_app
from probewatch.web.http_server import serve_http
from probewatch.web.inputs.recording import read_recording
from tests.model.simulation import TEN_O_CLOCK
from tests.support.serving import Asking


def time_at(second):
    return rfc3339(to_datetime(TEN_O_CLOCK + second))


def incident(name, began=0, ended=None, revision=1, workload="Deployment/web", **fields):
    return Incident(
        incident_id=name,
        revision=revision,
        cluster="default",
        scope="workload",
        evidence=["Why."],
        began=time_at(began),
        ended=None if ended is None else time_at(ended),
        workloads_affected=1,
        **{"nodes": ["node-a"], "pods": ["shop/web-1"], "pods_affected": 1} | fields,
        workloads=[WorkloadName(namespace="shop", workload=workload)],
    )


def summary(hour=0, pod="web-1", **fields):
    place = {"cluster": "default", "node": "node-a", "namespace": "shop", "pod": pod, "pod_uid": f"uid-{pod}"}
    place |= {"workload": "Deployment/web", "container": "app", "probe": "readiness"}
    counts = dict.fromkeys(("failures", "successes", "errors", "flakes", "changes", "restarts", "unready_seconds"), 0)
    rest = {"revision": 1, "final": True, "exact": True, "observed_seconds": HOUR, "state": "passing"}
    return Summary(hour=to_datetime(TEN_O_CLOCK + hour * HOUR), **place | counts | rest | fields).sealed()


def recorded(path):
    return OfWriter(read_recording(read_batches(path, Settings(), Skipped(print)), Settings()))


class OfWriter(Asking):
    def __init__(self, writer):
        self.writer = writer
        self.database = writer.database
        self._app = make_app(Settings(), writer, Problems(writer), Findings(writer))

    def view(self, name, **query):
        return self.text(f"{name}?{urlencode(query)}")

    def get(self, address):
        path, _, query = address.removeprefix("./").partition("?")
        scope = {"type": "http", "method": "GET", "path": f"/{path}", "query_string": query.encode(), "headers": []}
        sent = []

        async def send(message):
            sent.append(message)

        asyncio.run(self._app(scope, None, send))
        return sent[0]["status"], sent[1]["body"].decode(), {}


@contextmanager
def listening(make):
    """Serves the history that `make` returns, in a thread that owns its connection. Gives its address."""

    async def run(listener):
        app = Access(served[0]._app, Settings(), "127.0.0.1")
        serving = asyncio.create_task(serve_http(app, listener))
        await asyncio.to_thread(stop.wait)
        serving.cancel()

    served = []
    stop = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        served.append(thread.submit(make).result())
        thread.submit(asyncio.run, run(listener))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            stop.set()


class InProcess(OfWriter):
    """Its clock stands `second` after ten o'clock, which is what the times of `records.change` count from."""

    def __init__(self, path=None, second=HOUR, days=14, most_bytes=2**30, fed_by="a test"):
        database = Database(path, fed_by)
        self._second = second
        self._has_run = 0
        self.retelling = Retelling()
        self.told = set()
        self.states = {}
        super().__init__(HistoryWriter(database, Retention(database, days, most_bytes, self), "a test", None))
        self.at(second)

    def time(self):
        return TEN_O_CLOCK + self._second

    def monotonic(self):
        return self._has_run

    def at(self, second):
        """It runs until then."""
        self._has_run += second - self._second
        self.set_clock(second)

    def set_clock(self, second):
        self._second = second
        self.writer.advance(TEN_O_CLOCK + second)
        while self.writer.tidy():
            pass

    def add(self, *records):
        for record in records:
            self.writer.add(record)
            if isinstance(record, Change) and not record.replayed and record.id not in self.told:
                self.told.add(record.id)
                update = self.retelling.apply(record)
                self.states.pop(update.key, None)
                self.states[update.key] = update
                self.writer.update(update)
        return self

    def wants(self, second, wanted, workload="Deployment/web", **fields):
        """Its controller says so. With None, it is deleted."""
        record = WorkloadRecord(cluster="default", namespace="shop", workload=workload, wanted=wanted, **fields)
        key = StateKey("default", "workload", "shop", workload)
        self.states[key] = Update(key, None if wanted is None else record, TEN_O_CLOCK + second)
        self.writer.update(self.states[key])
        return self

    def read_states_of(self, earlier):
        """As after a restart, when it reads the topic again."""
        self.retelling = earlier.retelling
        self.told = earlier.told
        self.states = earlier.states
        for update in self.states.values():
            self.writer.update(update)
        return self

    def crash(self):
        self.database.sql.close()
