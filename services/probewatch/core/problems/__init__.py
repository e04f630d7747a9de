"""Decides what the problems are, for `status`, the correlator, the alerter and `serve` alike.

`blockage` reads one pod's status. `conditions` says which changes begin and end a trouble, and `troubles` folds them
into a pod's state, which the ledger publishes. A reader holds those states in `cluster`, which decides each pod's
problem. `report` groups the problems by workload, and `freshness` says whether they can be trusted.
"""
