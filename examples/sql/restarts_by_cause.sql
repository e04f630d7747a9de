-- Why each workload's containers were restarted.
SELECT cluster, namespace, coalesce(workload, 'Pod/' || pod) AS owner, cause, count(*) AS restarts
FROM changes
WHERE kind = 'restarted'
GROUP BY cluster, namespace, owner, cause
ORDER BY restarts DESC, cluster, namespace, owner, cause;
