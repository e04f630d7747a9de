-- The probes that failed most often. Where `is_exact` is false, the failures are a lower bound.
SELECT
    cluster, namespace, workload, container, probe,
    sum(failures) AS total_failures, sum(flakes) AS total_flakes, min(exact) AS is_exact
FROM probe_hours
GROUP BY cluster, namespace, workload, container, probe
HAVING total_failures > 0
ORDER BY total_failures DESC, cluster, namespace, workload, container, probe
LIMIT 20;
