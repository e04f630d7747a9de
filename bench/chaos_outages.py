"""The part of chaos that concerns outages: two teams' workloads are down throughout, while their pods are replaced.

Each must be named to its own team's chat and to no other's, and no receiver may hear that it has resolved.
"""

import itertools

from tests.model.pods import Container, Pod, Probe
from tests.support.waiting import until

FAULTS = ("replace pods",)
TEAMS = ("cart", "pay")
NAMED_WITHIN = 180.0


class OutageChaos:
    """`chats` has a server for each team, and one for the rest."""

    def __init__(self, chance, cluster, chats):
        self.chance = chance
        self.cluster = cluster
        self.chats = chats
        self.kubelet = next(iter(cluster.nodes.values())).kubelet
        self.numbers = itertools.count()
        self.pods = {}
        self.routes = [{"workloads": f"*/{team}", "to": f"notify_{index}"} for index, team in enumerate(TEAMS)]
        self.options = {"notify": ",".join(f"json://{each.address}" for each in chats)}

    def begin(self):
        for team in TEAMS:
            self._add_pod(team, passes=3)

    def _add_pod(self, team, passes=0):
        plan = itertools.chain([True] * passes, itertools.repeat(False))
        pod = Pod(f"{team}-{next(self.numbers)}", [Container("app", [Probe("readiness", plan)])], stateful_set=team)
        self.pods[team] = self.cluster.call(lambda: self.kubelet.add(pod))

    def replace_pods(self):
        team = self.chance.choice(TEAMS)
        old = self.pods[team]
        self.cluster.call(lambda: self.kubelet.terminate(old, self.chance.uniform(1, 5)))
        self._add_pod(team)

    def _messages_about(self, team):
        return [[each for each in chat.bodies if f"StatefulSet/{team}" in each["title"]] for chat in self.chats]

    def check_and_mend(self, alerts, pass_time):
        """Call it when the faults have ended. They can keep probewatch blind, so the time counts from then."""

        def are_named():
            pass_time(1)
            return all(self._messages_about(team)[index] for index, team in enumerate(TEAMS))

        until(are_named, "each outage to be named to its team", NAMED_WITHIN)
        for index, team in enumerate(TEAMS):
            messages = self._messages_about(team)
            own = messages.pop(index)
            assert {each["type"] for each in own} == {"failure"}, own
            assert not any(messages), messages
            until(lambda: pass_time(1) or alerts.has_paged_for(f"StatefulSet/{team}"), "its other receivers")  # noqa: B023
            alerts.check_never_resolved(f"StatefulSet/{team}")
        for pod in self.pods.values():
            pod.containers[0].probes[0].plan = iter(())
