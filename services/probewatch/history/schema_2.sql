-- Format 2 adds state over time. core/availability/ explains stays and phases. They are worked out in the background
-- from the rows of `changes`, so a file of format 1 gains them in the same way as a new one.
--
-- A new row of `changes` leaves out of its `record` what the columns `id`, `pod` and `node` have.

CREATE TABLE timeline_progress (last_row INTEGER NOT NULL, thinned_before INTEGER NOT NULL);
INSERT INTO timeline_progress VALUES (0, 0);

-- From the first to the last news of a cluster's pods.
CREATE TABLE watched (cluster TEXT PRIMARY KEY, since INTEGER NOT NULL, until INTEGER NOT NULL) WITHOUT ROWID;

-- Its phases from `stale_since` on are to be worked out again. Only one look at a cluster sets `known_since`.
CREATE TABLE workloads (
    id INTEGER PRIMARY KEY AUTOINCREMENT, cluster TEXT NOT NULL, namespace TEXT NOT NULL, name TEXT NOT NULL,
    counts_from INTEGER, known_since INTEGER, ended INTEGER, stale_since INTEGER, UNIQUE (cluster, namespace, name)
);
CREATE INDEX stale_workloads ON workloads (stale_since) WHERE stale_since IS NOT NULL;

-- A pod's last row has the state `gone`, and no length.
CREATE TABLE stays (
    workload INTEGER, uid TEXT, node TEXT, began INTEGER,
    ended INTEGER NOT NULL, state TEXT NOT NULL, pod TEXT NOT NULL, revision TEXT,
    PRIMARY KEY (workload, uid, node, began)
) WITHOUT ROWID;
CREATE INDEX stays_by_end ON stays (workload, ended);

-- What a controller said from `time` on. `record` is null once it has gone, and empty while nobody was reading it.
CREATE TABLE controllers (
    workload INTEGER, time INTEGER, wanted INTEGER, min_ready INTEGER, problem_from INTEGER, record BLOB,
    PRIMARY KEY (workload, time)
) WITHOUT ROWID;

CREATE TRIGGER note_controller AFTER INSERT ON controllers BEGIN
    UPDATE workloads SET
        stale_since = min(coalesce(stale_since, new.time), new.time, coalesce(new.problem_from, new.time)),
        counts_from = coalesce(min(counts_from, new.problem_from), counts_from, new.problem_from)
    WHERE id = new.workload;
END;

-- When a node was not seen. The cluster and the node are * where nothing was. The workloads that had a pod there have
-- yet to be marked from `stale_since` on.
CREATE TABLE blindness (
    node TEXT, cluster TEXT, began INTEGER, ended INTEGER NOT NULL, stale_since INTEGER,
    PRIMARY KEY (node, cluster, began)
) WITHOUT ROWID;
CREATE INDEX blindness_by_end ON blindness (ended);
CREATE INDEX new_blindness ON blindness (stale_since) WHERE stale_since IS NOT NULL;

-- Before `thinned_before` only the last phase of each UTC day is left, which gives the daily totals.
CREATE TABLE phases (
    workload INTEGER, time INTEGER, condition TEXT NOT NULL, ready INTEGER NOT NULL, wanted INTEGER NOT NULL,
    in_outage INTEGER NOT NULL, down INTEGER NOT NULL, degraded INTEGER NOT NULL, unknown INTEGER NOT NULL,
    absent INTEGER NOT NULL, outages INTEGER NOT NULL,
    PRIMARY KEY (workload, time)
) WITHOUT ROWID;

-- What a controller said that a rollout changed.
CREATE TABLE revision_changes (
    owner TEXT, namespace TEXT, cluster TEXT, time INTEGER, record BLOB NOT NULL,
    PRIMARY KEY (owner, namespace, cluster, time)
) WITHOUT ROWID;
CREATE INDEX revision_changes_by_time ON revision_changes (time);

-- Each pod that has a change in the history, once for each node that it was on. `first` and `last` are the times of those.
CREATE TABLE pods (
    id INTEGER PRIMARY KEY, pod TEXT NOT NULL, namespace TEXT NOT NULL, cluster TEXT NOT NULL, uid TEXT NOT NULL,
    node TEXT NOT NULL, workload_kind TEXT, workload TEXT, first INTEGER NOT NULL, last INTEGER NOT NULL,
    departed INTEGER NOT NULL, UNIQUE (pod, namespace, cluster, uid, node)
);
CREATE INDEX pods_by_workload ON pods (workload, namespace, departed) WHERE workload IS NOT NULL;
CREATE INDEX pods_by_node ON pods (node, departed);
CREATE INDEX pods_by_first ON pods (first);

-- An index of `changes`, which timelines/beginnings.py explains.
CREATE TABLE changes_of_pods (
    pod INTEGER, sort INTEGER, time INTEGER, row INTEGER, PRIMARY KEY (pod, sort, time, row)
) WITHOUT ROWID;
