-- For how long each workload had pods, and none of them ready. It counts from the workload's first ready pod to the
-- last change that is loaded. It knows neither of wanted replicas nor of gaps, which `probewatch availability` does.
WITH pod_states AS (
    SELECT
        cluster, namespace, coalesce(workload, 'Pod/' || pod) AS owner, pod_uid, time, id,
        CASE WHEN kind IN ('terminating', 'finished', 'gone') OR terminating THEN 0 ELSE 1 END AS is_live,
        CASE WHEN kind IN ('pod_ready', 'found_ready') AND NOT terminating THEN 1 ELSE 0 END AS is_ready
    FROM changes
    WHERE pod IS NOT NULL AND coalesce(workload, '') NOT LIKE '%Job/%'
        AND kind IN ('pod_ready', 'found_ready', 'pod_unready', 'found_unready', 'terminating', 'finished', 'gone')
), steps AS (
    SELECT
        cluster, namespace, owner, time, id, is_ready,
        is_live - coalesce(max(is_live) OVER last_change, 0) AS more_live,
        is_ready - coalesce(max(is_ready) OVER last_change, 0) AS more_ready
    FROM pod_states
    WINDOW last_change AS (PARTITION BY cluster, pod_uid ORDER BY time, id ROWS BETWEEN 1 PRECEDING AND 1 PRECEDING)
), phases AS (
    SELECT
        cluster, namespace, owner, time,
        sum(more_live) OVER so_far AS live, sum(more_ready) OVER so_far AS ready, max(is_ready) OVER so_far AS has_served,
        count(*) OVER next_change AS has_next, max(time) OVER next_change AS next_time
    FROM steps
    WINDOW
        so_far AS (PARTITION BY cluster, namespace, owner ORDER BY time, id ROWS UNBOUNDED PRECEDING),
        next_change AS (PARTITION BY cluster, namespace, owner ORDER BY time, id ROWS BETWEEN 1 FOLLOWING AND 1 FOLLOWING)
), ends AS (
    SELECT cluster, max(time) AS last_time FROM changes GROUP BY cluster
)
SELECT
    cluster, namespace, owner,
    sum(date_diff('millisecond', time, CASE WHEN has_next = 1 THEN next_time ELSE last_time END)) / 1000 AS seconds_down
FROM phases JOIN ends USING (cluster)
WHERE live > 0 AND ready = 0 AND has_served = 1
GROUP BY cluster, namespace, owner
ORDER BY seconds_down DESC, cluster, namespace, owner;
