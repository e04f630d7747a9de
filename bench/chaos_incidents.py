"""The correlator's part of `bench.chaos`."""

from collections import defaultdict

from probewatch.contracts.bundles import StateBundle, decode_bundle
from probewatch.core.incidents.fold import FoldState, IncidentFold
from probewatch.core.problems.cluster import ClusterHealth
from probewatch.core.problems.report import problems_of
from tests.support.waiting import until


def pure_fold(topics):
    """Returns every revision of every incident, and the folds that gave them."""
    folds = defaultdict(lambda: IncidentFold(FoldState()))
    revisions = []
    errors = []
    for record in topics.stored("cluster-changes"):
        if isinstance(bundle := decode_bundle(record.value), StateBundle):
            revisions += folds[record.partition].apply(bundle, record.time, errors.append)
    assert not errors, errors
    return {each.encode() for each in revisions}, folds.values()


def problems(topics, cluster, now):
    """Those that follow from what the correlators have been given."""
    states = (fold.state.clusters[cluster] for fold in pure_fold(topics)[1] if cluster in fold.state.clusters)
    return [problem for state in states for problem in problems_of(cluster, ClusterHealth(state.health), now)]


def check(topics, pass_time):
    def holds():
        pass_time()
        has_ended = all(each["ended"] for each in topics.incidents())
        return has_ended and pure_fold(topics)[0] == {each.value for each in topics.stored("incidents")}

    until(holds, "the incidents to end, and to equal the pure fold", 120)
    return {"incidents": len(topics.incidents())}
