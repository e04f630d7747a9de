-- Tables and views for ClickHouse. Insert each topic's records into its table, in the format JSONEachRow.
-- A field that has no column is skipped. Add any others that you need.

-- Delivery is at least once, and a repeat has the same id. The engine drops it, but only when it merges parts.
CREATE TABLE IF NOT EXISTS change_records (
    id String, time DateTime64(3, 'UTC'), cluster LowCardinality(String), node Nullable(String),
    namespace Nullable(String), workload Nullable(String), pod Nullable(String), container Nullable(String),
    probe Nullable(String), kind LowCardinality(String), cause Nullable(String), failure_class Nullable(String),
    message Nullable(String)
) ENGINE = ReplacingMergeTree PARTITION BY toYYYYMM(time) ORDER BY (cluster, time, id);

-- A table that an earlier release made gains these too.
ALTER TABLE change_records
    ADD COLUMN IF NOT EXISTS pod_uid Nullable(String), ADD COLUMN IF NOT EXISTS terminating Bool;

CREATE TABLE IF NOT EXISTS summary_records (
    id String, schema LowCardinality(String), hour DateTime64(3, 'UTC'), revision Int64, addition Bool,
    cluster LowCardinality(String), node Nullable(String), namespace Nullable(String), workload Nullable(String),
    pod Nullable(String), pod_uid Nullable(String), container Nullable(String), probe Nullable(String),
    failures Int64, successes Int64, flakes Int64, restarts Int64, unready_seconds Float64, exact Bool
) ENGINE = ReplacingMergeTree PARTITION BY toYYYYMM(hour) ORDER BY (cluster, hour, id);

-- FINAL drops the repeats that no merge has met yet.
CREATE OR REPLACE VIEW changes AS
SELECT * FROM change_records FINAL;

-- These are the summaries that count: the highest revision of each hour, and each addition once.
-- A node's summary has no pod, so its node tells it apart.
CREATE OR REPLACE VIEW summaries AS
SELECT * FROM summary_records
ORDER BY revision DESC, id
LIMIT 1 BY cluster, hour, coalesce(pod_uid, node), container, probe, if(addition, id, '');

-- It has one row for each probe and hour that had something to report. A pod with no workload stands for itself.
CREATE OR REPLACE VIEW probe_hours AS
SELECT
    cluster, hour, namespace, coalesce(max(workload), 'Pod/' || pod) AS workload, pod, pod_uid, container, probe,
    sum(failures) AS failures, sum(successes) AS successes, sum(flakes) AS flakes, sum(restarts) AS restarts,
    sum(unready_seconds) AS unready_seconds, min(exact) AS exact
FROM summaries
WHERE schema = 'summary.v1'
GROUP BY cluster, hour, namespace, pod, pod_uid, container, probe;
