-- How long each workload's readiness probes were not passing. Two containers that are unready together count twice.
SELECT cluster, namespace, workload, round(sum(unready_seconds) / 60, 1) AS minutes_unready
FROM probe_hours
GROUP BY cluster, namespace, workload
HAVING sum(unready_seconds) > 0
ORDER BY minutes_unready DESC, cluster, namespace, workload;
