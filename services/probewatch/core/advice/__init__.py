"""Says what to change in a workload's probes, from what happened and never from the look of its spec.

`history` keeps the evidence for each container. `origin` says where its settings come from. `never_passes`, `starts`,
`timeouts` and `reach` each look for their findings. `advisor` chooses the most specific, and `patches` makes its patch.
"""
