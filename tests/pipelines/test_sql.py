"""examples/sql on both engines. The totals must be those of the history that `serve` keeps of the same records."""

import json
import random
from collections import Counter

import pytest

from probewatch.contracts.records import Change, Summary, decode_record
from probewatch.history import totals, writing
from probewatch.history.database import Database
from probewatch.history.stored_changes import WHOLE_CHANGE, to_store
from tests.model.pods import Probe, plan
from tests.model.simulation import TEN_O_CLOCK, Simulation
from tests.support.commands import DEMO, ROOT, pick, printed

SQL = ROOT / "examples/sql"


def late_records():
    """Kafka is cut off twice, so that one hour gets a revision and then an addition."""
    simulation = Simulation(TEN_O_CLOCK + 3000, step=5).run(5)
    simulation.add("web", Probe("readiness", plan("S" + "FS" * 3 + "F" * 50), period=10))
    simulation.add("cart", Probe("liveness", plan("SSFFF" * 3), period=10))
    simulation.add("mail", Probe("readiness", plan(""), period=10))
    simulation.run(200)
    simulation.kafka_up = False
    simulation.step = 60
    simulation.run(1200)
    backlog = simulation.spool
    simulation.spool = []
    first_counts = next(index for index, batch in enumerate(backlog) if batch.counts)
    simulation.spool = backlog[: first_counts + 1]
    rest = backlog[first_counts + 1 :]
    simulation.agent_up = False
    simulation.kafka_up = True
    simulation.run(7 * 3600)
    simulation.spool = rest
    return simulation.run(120).records


@pytest.fixture(scope="module")
def records():
    late = late_records()
    assert {(each["revision"], each["addition"]) for each in pick(late, schema="summary.v1", pod="web")} == {
        (1, False),
        (2, False),
        (0, True),
    }
    # A second cluster has the same pods and UIDs, a second addition, and a second node whose summary is revised.
    twins = [each | {"cluster": "twin"} for each in late]
    twins += [each | {"failures": 7} for each in pick(twins, schema="summary.v1", addition=True)]
    of_node = pick(twins, schema="node-summary.v1", addition=False)
    twins += [each | {"node": "node-b", "revision": revision} for each in of_node for revision in (1, 2)]
    twins = [json.loads(decode_record(json.dumps(each | {"id": ""})).seal()) for each in twins]
    once = late + twins + printed("replay", DEMO)
    repeated = once + once + once[::3]
    random.Random(1).shuffle(repeated)
    return repeated


@pytest.fixture(scope="module")
def history(records):
    database = Database(None, "a test")
    for record in (decode_record(json.dumps(each)) for each in records):
        if isinstance(record, Change):
            writing.add_change(database, record, to_store(record))
        elif isinstance(record, Summary):
            writing.add_summary(database, record)
    return database


@pytest.fixture(scope="module")
def topic_files(records, tmp_path_factory):
    folder = tmp_path_factory.mktemp("topics")
    for topic, is_change in (("changes", True), ("summaries", False)):
        lines = [json.dumps(each) + "\n" for each in records if (each["schema"] == "change.v1") == is_change]
        (folder / f"{topic}.jsonl").write_text("".join(lines))
    return folder


@pytest.fixture(scope="module")
def duckdb(topic_files):
    import duckdb

    with duckdb.connect(config={"file_search_path": str(topic_files)}) as connection:
        connection.execute((SQL / "duckdb.sql").read_text())
        yield lambda query: connection.execute(query).fetchall()


@pytest.fixture(scope="module")
def clickhouse(topic_files):
    from chdb.session import Session

    with Session() as session:
        session.query((SQL / "clickhouse.sql").read_text())
        for table, topic in (("change_records", "changes"), ("summary_records", "summaries")):
            # Without merges the repeats stay in the table, as they do for a while on a server.
            session.query(f"SYSTEM STOP MERGES {table}")
            for _ in range(2):
                session.query(f"INSERT INTO {table} FROM INFILE '{topic_files / topic}.jsonl' FORMAT JSONEachRow")
        yield lambda query: list(map(tuple, json.loads(session.query(query, "JSONCompact").bytes())["data"]))


@pytest.fixture(params=["duckdb", "clickhouse"])
def rows_of(request):
    return request.getfixturevalue(request.param)


def test_the_noisiest_probes(rows_of, history):
    expected = [
        (*noise[:3], noise.container or None, noise.probe or None, noise.failures, noise.flakes, not noise.is_inexact)
        for noise in totals.noisiest(history, "week", None, None, 100)
    ]
    rows = rows_of((SQL / "noisiest_probes.sql").read_text())
    assert set(rows) <= set(expected)
    assert [row[5] for row in rows] == [row[5] for row in expected[:20]]
    failures = {row[0]: row[5] for row in rows if row[2] == "Pod/web"}
    assert failures == {"test": 53, "twin": 53 + 7}


def test_minutes_unready_by_workload(rows_of, history):
    query = """SELECT cluster, namespace, owner, total(unready_seconds) / 60 AS minutes FROM summaries
        GROUP BY cluster, namespace, owner HAVING minutes > 0"""
    expected = {tuple(row[:3]): row[3] for row in history.sql.execute(query)}
    rows = rows_of((SQL / "minutes_unready.sql").read_text())
    assert len(rows) == len(expected) > 2
    assert {row[:3]: row[3] for row in rows} == pytest.approx(expected, abs=0.051)


def test_seconds_down_are_those_of_availability(rows_of, records):
    last = max(each["time"] for each in pick(records, schema="change.v1", cluster="default"))
    wanted = {each["workload"]: each["seconds_down"] for each in printed("availability", recording=DEMO, until=last)}
    found = {row[2]: row[3] for row in rows_of((SQL / "seconds_down.sql").read_text()) if row[0] == "default"}
    assert len(found) > 5
    assert found == pytest.approx({name: wanted[name] for name in found}, abs=2)


def test_restarts_by_cause(rows_of, history):
    stored = history.sql.execute(f"SELECT {WHOLE_CHANGE} FROM changes WHERE kind = 'restarted'")
    restarts = [Change.model_validate_json(record) for (record,) in stored]
    expected = Counter((c.cluster, c.namespace, c.workload or f"Pod/{c.pod}", c.cause) for c in restarts)
    assert len({change.cause for change in restarts}) > 1
    rows = rows_of((SQL / "restarts_by_cause.sql").read_text())
    assert sorted(rows) == sorted((*key, count) for key, count in expected.items())


def test_a_nodes_summary_is_revised_and_added_to_as_well(rows_of):
    rows = rows_of("""SELECT node, revision, addition FROM summaries
        WHERE cluster = 'twin' AND pod IS NULL AND hour = '2026-03-04 10:00:00'""")
    assert sorted(rows) == [("node-a", 0, True), ("node-a", 1, False), ("node-b", 2, False)]
