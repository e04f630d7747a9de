-- Views for DuckDB, over the topics saved as changes.jsonl and summaries.jsonl in the current folder.
-- The columns are named, so a field that is null in every record still has its type. Add any others that you need.

-- Delivery is at least once, and a repeat has the same id.
CREATE OR REPLACE VIEW changes AS
SELECT DISTINCT ON (id) *
FROM read_json('changes.jsonl', format = 'newline_delimited', columns = {
    id: 'VARCHAR', time: 'TIMESTAMP', cluster: 'VARCHAR', node: 'VARCHAR', namespace: 'VARCHAR', workload: 'VARCHAR',
    pod: 'VARCHAR', container: 'VARCHAR', probe: 'VARCHAR', kind: 'VARCHAR', cause: 'VARCHAR',
    failure_class: 'VARCHAR', message: 'VARCHAR', pod_uid: 'VARCHAR', terminating: 'BOOLEAN'
});

-- These are the summaries that count: the highest revision of each hour, and each addition once.
-- A node's summary has no pod, so its node tells it apart.
CREATE OR REPLACE VIEW summaries AS
SELECT *
FROM read_json('summaries.jsonl', format = 'newline_delimited', columns = {
    id: 'VARCHAR', schema: 'VARCHAR', hour: 'TIMESTAMP', revision: 'BIGINT', addition: 'BOOLEAN', cluster: 'VARCHAR',
    node: 'VARCHAR', namespace: 'VARCHAR', workload: 'VARCHAR', pod: 'VARCHAR', pod_uid: 'VARCHAR',
    container: 'VARCHAR', probe: 'VARCHAR', failures: 'BIGINT', successes: 'BIGINT', flakes: 'BIGINT',
    restarts: 'BIGINT', unready_seconds: 'DOUBLE', exact: 'BOOLEAN'
})
QUALIFY row_number() OVER (
    PARTITION BY cluster, hour, coalesce(pod_uid, node), container, probe, CASE WHEN addition THEN id END
    ORDER BY revision DESC, id
) = 1;

-- It has one row for each probe and hour that had something to report. A pod with no workload stands for itself.
CREATE OR REPLACE VIEW probe_hours AS
SELECT
    cluster, hour, namespace, coalesce(max(workload), 'Pod/' || pod) AS workload, pod, pod_uid, container, probe,
    sum(failures) AS failures, sum(successes) AS successes, sum(flakes) AS flakes, sum(restarts) AS restarts,
    sum(unready_seconds) AS unready_seconds, bool_and(exact) AS exact
FROM summaries
WHERE schema = 'summary.v1'
GROUP BY cluster, hour, namespace, pod, pod_uid, container, probe;
