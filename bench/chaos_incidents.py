"""The correlator's part of `bench.chaos`."""

import json
from collections import defaultdict

from probewatch.contracts.bundles import Bundle, decode_bundle
from probewatch.core.incidents.fold import FoldState, IncidentFold
from tests.support.topics import POISON
from tests.support.waiting import until


class CountingFold(IncidentFold):
    def __init__(self):
        super().__init__(FoldState())
        self.taken = []

    def take_once(self, forwarded):
        is_new = super().take_once(forwarded)
        if is_new:
            self.taken.append(forwarded.change.id)
        return is_new


def pure_fold(topics):
    """Returns every revision of every incident, and the ids of the changes that were folded."""
    folds = defaultdict(CountingFold)
    revisions = []
    errors = []
    for record in topics.stored("cluster-changes"):
        if isinstance(bundle := decode_bundle(record.value), Bundle):
            revisions += folds[record.partition].apply(bundle, record.time, errors.append)
    assert not errors, errors
    return {each.encode() for each in revisions}, sorted(each for fold in folds.values() for each in fold.taken)


def check(topics, pass_time):
    def holds():
        pass_time()
        revisions, folded = pure_fold(topics)
        written = {json.loads(each.value)["id"] for each in topics.stored("changes") if each.key != POISON}
        return folded == sorted(written) and revisions == {each.value for each in topics.stored("incidents")}

    until(holds, "each change to be folded once, and the incidents to equal the pure fold", 120)
    return {"incidents": len(topics.incidents())}
