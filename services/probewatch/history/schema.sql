-- Format 1. Times are Unix milliseconds. A `record` is the JSON of the public record, and the other columns are
-- copies from it, for finding and adding up.
--
-- Most indexes begin with the hour. So new rows touch only the last hour's pages, and the cost of a question depends
-- on its span and not on the size of the history.

CREATE TABLE saved (name TEXT PRIMARY KEY, value BLOB NOT NULL);

-- `row` is the order of arrival, in which the present is built again after a restart.
CREATE TABLE changes (
    row INTEGER PRIMARY KEY AUTOINCREMENT, hour INTEGER NOT NULL, time INTEGER NOT NULL,
    cluster TEXT NOT NULL, namespace TEXT, workload_kind TEXT, workload TEXT, pod TEXT, node TEXT,
    id TEXT NOT NULL, kind TEXT NOT NULL, ends INTEGER NOT NULL, record BLOB NOT NULL
);
CREATE UNIQUE INDEX changes_by_time ON changes (time, id);
CREATE INDEX changes_by_pod ON changes (hour, pod, namespace, time);
CREATE INDEX changes_by_workload ON changes (hour, workload, namespace, time);
CREATE INDEX changes_by_namespace ON changes (hour, namespace, time);
CREATE INDEX changes_by_node ON changes (hour, node, time);
-- A gap is dated by its beginning, and belongs to every span that it reaches into.
CREATE INDEX changes_of_nodes ON changes (node, ends) WHERE pod IS NULL;

-- `id` is the same for the revisions of one hour. The figures are REAL, because a sum of integers can overflow.
CREATE TABLE summaries (
    row INTEGER PRIMARY KEY AUTOINCREMENT, hour INTEGER NOT NULL, time INTEGER NOT NULL,
    cluster TEXT NOT NULL, namespace TEXT, workload_kind TEXT, workload TEXT, pod TEXT, node TEXT,
    id TEXT NOT NULL, revision REAL NOT NULL, owner TEXT NOT NULL, container TEXT NOT NULL, probe TEXT NOT NULL,
    failures REAL NOT NULL, flakes REAL NOT NULL, restarts REAL NOT NULL, unready_seconds REAL NOT NULL,
    inexact INTEGER NOT NULL, timed_calls REAL, timed_seconds REAL, slowest_seconds REAL, timeout_seconds REAL,
    record BLOB NOT NULL
);
CREATE UNIQUE INDEX summaries_by_time ON summaries (time, id);
CREATE INDEX summaries_by_pod ON summaries (hour, pod, namespace, time);
CREATE INDEX summaries_by_workload ON summaries (hour, workload, namespace, time);
CREATE INDEX summaries_by_namespace ON summaries (hour, namespace, time);
CREATE INDEX summaries_by_node ON summaries (hour, node, time);

-- The totals of each probe over the last day and the last week. They are kept current, as to add up a week is slow.
CREATE TABLE noise_spans (span TEXT PRIMARY KEY, since INTEGER NOT NULL);
INSERT INTO noise_spans VALUES ('day', 0), ('week', 0);
CREATE TABLE noise (
    span TEXT, cluster TEXT, namespace TEXT, owner TEXT, container TEXT, probe TEXT,
    failures REAL, flakes REAL, restarts REAL, unready_seconds REAL, inexact INTEGER, summaries INTEGER,
    PRIMARY KEY (span, cluster, namespace, owner, container, probe)
) WITHOUT ROWID;

CREATE TRIGGER add_noise AFTER INSERT ON summaries BEGIN
    INSERT INTO noise
    SELECT span, new.cluster, new.namespace, new.owner, new.container, new.probe,
        new.failures, new.flakes, new.restarts, new.unready_seconds, new.inexact, 1
    FROM noise_spans WHERE since <= new.hour
    ON CONFLICT DO UPDATE SET
        failures = failures + new.failures, flakes = flakes + new.flakes, restarts = restarts + new.restarts,
        unready_seconds = unready_seconds + new.unready_seconds, inexact = inexact + new.inexact,
        summaries = summaries + 1;
END;

CREATE TRIGGER take_back_noise AFTER DELETE ON summaries BEGIN
    UPDATE noise SET
        failures = failures - old.failures, flakes = flakes - old.flakes, restarts = restarts - old.restarts,
        unready_seconds = unready_seconds - old.unready_seconds, inexact = inexact - old.inexact,
        summaries = summaries - 1
    WHERE span IN (SELECT span FROM noise_spans WHERE since <= old.hour)
        AND (cluster, namespace, owner, container, probe)
            = (old.cluster, old.namespace, old.owner, old.container, old.probe);
END;

CREATE TABLE incidents (
    cluster TEXT NOT NULL, id TEXT NOT NULL, revision REAL NOT NULL, began INTEGER NOT NULL, ended INTEGER,
    pods REAL NOT NULL, record BLOB NOT NULL, UNIQUE (cluster, id)
);
CREATE INDEX incidents_by_end ON incidents (ended, began, cluster, id);

-- Pods that are no longer part of the present, so that they can still be found by name.
CREATE TABLE former_pods (
    pod TEXT, namespace TEXT, cluster TEXT, owner TEXT NOT NULL, node TEXT, time INTEGER NOT NULL, kind TEXT NOT NULL,
    PRIMARY KEY (pod, namespace, cluster)
) WITHOUT ROWID;
CREATE INDEX former_pods_by_owner ON former_pods (owner, namespace, cluster, time);
CREATE INDEX former_pods_by_time ON former_pods (time);

-- When the first pod of a revision was seen, in a workload that had run another.
CREATE TABLE rollouts (
    owner TEXT, namespace TEXT, cluster TEXT, time INTEGER, revision TEXT NOT NULL,
    PRIMARY KEY (owner, namespace, cluster, time)
) WITHOUT ROWID;
CREATE INDEX rollouts_by_time ON rollouts (time);
