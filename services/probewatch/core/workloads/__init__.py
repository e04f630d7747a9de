"""What only the collector can know of a workload: how many pods it wants, and what goes wrong across its pods.

`views` has what its sources give. `evictions` recognises a loop of evictions, `templates` and `revisions` say what a
rollout changed, `judging` turns what is known of one workload into its report, and `tracker` keeps all of that for a
cluster. Nothing here reads a clock or does I/O.
"""
