"""The cases of `bench.storms`, at a small size."""

import pytest

from tests.servers.receivers import Receivers
from tests.support import storms

CASES = {
    storms.a_kill_pages_after_a_storm_has_resolved: {"size": 1500},
    storms.a_slow_alertmanager_gets_every_alert_and_a_kill_first: {"size": 4500, "delay": 1},
    storms.a_webhook_that_refuses_some_alerts_gets_the_others_and_shows_as_unhealthy: {"size": 50},
    storms.a_webhook_that_was_down_is_told_what_it_missed_and_a_new_one_is_not: {},
    storms.a_pod_that_recovers_while_kafka_is_away_pages_nobody: {"seconds_away": 12},
    storms.changes_that_cannot_be_used_go_to_dead_letters_and_stop_nothing: {},
    storms.a_kill_pages_whatever_the_nodes_clock_says: {},
    storms.a_namespace_that_refuses_events_holds_up_no_other: {"size": 20},
    storms.a_kill_overtakes_a_whole_cluster_of_unready_pods_in_the_alerter: {"size": 3000},
    storms.a_kill_overtakes_a_whole_cluster_of_unready_pods_in_the_publisher: {"size": 3000},
}
PAUSE_KAFKA = {storms.a_pod_that_recovers_while_kafka_is_away_pages_nobody}
MARKED = [pytest.param(case, marks=[pytest.mark.own_kafka] if case in PAUSE_KAFKA else []) for case in CASES]


@pytest.mark.parametrize("case", MARKED, ids=lambda case: case.__name__)
def test_storm(case, kafka, topics, agents, services):
    with Receivers() as receivers:
        case(storms.Storm(kafka, topics, agents, services, receivers), **CASES[case])


@pytest.mark.parametrize("topic", ["changes", "states"])
def test_a_topic_that_is_created_anew(topic, kafka, topics, agents, services):
    with Receivers() as receivers:
        storm = storms.Storm(kafka, topics, agents, services, receivers)
        storms.a_topic_that_is_created_anew_is_read_from_its_start(storm, topic)
