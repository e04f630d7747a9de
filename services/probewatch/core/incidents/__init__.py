"""Groups problems that share a cause into incidents.

`outages` sums up what is wrong with one workload or one node. `correlation` decides which outages belong together,
`chance` keeps it from grouping coincidences, and `records` puts that into `incident.v1`.
`fold` does the same for each cluster of one partition of `cluster-changes`.
"""
