"""The alerter and the publisher in storms of a whole cluster: python -m bench.storms [PART OF A CASE'S NAME]"""

import sys
import tempfile
import time
from pathlib import Path

from bench.measuring import cpu_seconds, memory_mib
from tests.servers.kafka import Kafka
from tests.servers.receivers import Receivers
from tests.support import storms
from tests.support.agents import Agents
from tests.support.commands import Services
from tests.support.topics import Topics

CASES = {
    storms.a_kill_pages_after_a_storm_has_resolved: {"size": 20_000},
    storms.a_slow_alertmanager_gets_every_alert_and_a_kill_first: {"size": 10_000},
    storms.a_webhook_that_refuses_some_alerts_gets_the_others_and_shows_as_unhealthy: {"size": 5000},
    storms.a_pod_that_recovers_while_kafka_is_away_pages_nobody: {"seconds_away": 45},
    storms.a_namespace_that_refuses_events_holds_up_no_other: {"size": 1000},
    storms.a_kill_overtakes_a_whole_cluster_of_unready_pods_in_the_alerter: {"size": 150_000},
    storms.a_kill_overtakes_a_whole_cluster_of_unready_pods_in_the_publisher: {"size": 150_000},
}
SNAPSHOT_WAIT = 30


def costs(service):
    """Saving and loading a snapshot take the most memory, so the service does both before it is judged."""
    time.sleep(SNAPSHOT_WAIT)
    figures = {"CPU seconds": cpu_seconds(service.pid), "peak MiB": memory_mib(service.pid, "VmHWM")}
    service.kill()
    service.start()
    time.sleep(SNAPSHOT_WAIT)
    return figures | {"peak MiB after a restart": memory_mib(service.pid, "VmHWM")}


def main(wanted=""):
    with tempfile.TemporaryDirectory(prefix="pw-") as name, Kafka(Path(name)) as kafka:
        for case in (case for case in CASES if wanted in case.__name__):
            topics = Topics(kafka, partitions=12)
            with Services(Path(name)) as services, Receivers() as receivers, Agents(topics.settings, 10) as agents:
                topics.compactor(services, tick_interval=5, session_timeout=15)
                storm = storms.Storm(kafka, topics, agents, services, receivers)
                figures = case(storm, **CASES[case]) or {}
                if service := figures.pop("service", None):
                    figures |= costs(service)
                print(
                    f"{case.__name__} holds.", *(f"{what}: {value:.1f}." for what, value in figures.items()), flush=True
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
