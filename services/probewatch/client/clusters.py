"""Decides whose keys to read, and says so when the Redis holds only other clusters.

A consumer on a node should not need its cluster's name, so with none given the client follows the cluster whose agent
writes to this Redis. It never follows what `view` writes: several clusters may share that Redis, and a pod of the
same name or address in another one would give a false answer.
"""

import logging
import time

from probewatch.contracts.readiness import Keys, live_clusters

log = logging.getLogger("probewatch.client")
DEFAULT_CLUSTER = "default"
_ABSENT = "no live agent vouches for this pod: it does not exist, or its agent is dead or not yet synced"


class ClusterChoice:
    def __init__(self, given: str | None) -> None:
        self._given = given
        self._name = DEFAULT_CLUSTER if given is None else given
        self.keys = Keys(self._name)
        self.why_absent = _ABSENT

    def review(self, writers: dict[bytes, bytes]) -> None:
        """Takes the hash that lists the Redis's clusters. `keys` becomes another object if the choice changes."""
        by_agents, by_view = live_clusters(writers, time.time())
        if self._given is None and by_agents:
            name = next(iter(by_agents)) if len(by_agents) == 1 else DEFAULT_CLUSTER
            if name != self._name:
                self._name = name
                self.keys = Keys(name)
        held = sorted(by_agents | by_view)
        if not held or self._name in held:
            self.why_absent = _ABSENT
            return
        reason = f"this Redis holds nothing of the cluster {self._name}, only of {', '.join(held)}: check the name"
        if reason != self.why_absent:
            # A router falls back on unknown without reading the reason, so nobody else would notice.
            log.warning("probewatch: %s", reason)
        self.why_absent = reason
