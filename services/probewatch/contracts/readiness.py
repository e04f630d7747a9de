"""The readiness view: its answers, its Redis keys and the records of `readiness`."""

import socket
from contextlib import suppress
from ipaddress import ip_address
from typing import Literal

from pydantic import Field

from probewatch.contracts.records import Model
from probewatch.contracts.status import Status
from probewatch.contracts.text import percent_encoded
from probewatch.contracts.times import Seconds, Timestamp

State = Literal["ready", "not ready", "unknown"]
SNAPSHOTS_PER_LEASE = 3  # An agent sends at least so many in each cluster-wide lease.


class ContainerAnswer(Model):
    name: str
    sidecar: bool = False
    running: bool
    started: bool
    ready: bool
    restart_count: int = 0


class Answer(Model):
    state: State
    reason: str = Field(description="Why, in words.")
    problem: str | None = Field(default=None, description="The `reason` that `probewatch status` gives for the pod.")
    source: str | None = Field(default=None, description="log, pods_api, api_server or counters")
    confirmed_at: Timestamp | None = None
    node: str | None = None
    namespace: str | None = None
    pod: str | None = None
    pod_uid: str | None = None
    workload: str | None = None
    serving: bool | None = Field(default=None, description="Ready, whether or not it is terminating.")
    terminating: bool = False
    ips: tuple[str, ...] = ()
    conditions: dict[str, bool] = Field(default_factory=dict)
    resize: str | None = None
    containers: tuple[ContainerAnswer, ...] = ()

    @property
    def ready(self) -> bool:
        return self.state == "ready"


class Entry(Model):
    answer: Answer
    confirmed: Seconds = Field(description="Unix time from which the lease runs.")
    created: float = Field(description="Of two pods with one name or address, the later one owns it.")
    owns_ips: bool


class Snapshot(Model):
    """Every pod of a node. Sent on a change and on a timer, so it is also the node's heartbeat."""

    schema_name: Literal["readiness.v1"] = Field(default="readiness.v1", alias="schema")
    cluster: str
    node: str
    version: int = Field(ge=0, lt=2**63, description="Rises with each snapshot of the node.")
    sent: Seconds
    entries: list[Entry]
    status: Status | None = Field(default=None, description="The agent's sources and troubles, for `doctor`.")

    def key(self) -> bytes:
        return f"{self.cluster}/{self.node}".encode()


class Notice(Model):
    """One message on a node's channel."""

    type: str = Field(description="change, gone or heartbeat")
    stream: str = Field(description="Changes when the sequence starts again.")
    sequence: int
    lease_seconds: float
    valid_until: float | None = Field(
        default=None, description="Of a heartbeat: when the first lease ends, in Unix time."
    )
    pod: str | None = Field(default=None, description="namespace/name")
    pod_uid: str | None = None
    answer: Answer | None = None


# A hash that tells readers which clusters a Redis holds. Each field is `agent:CLUSTER` or `view:CLUSTER`, by who
# writes that cluster's answers, and its value is when they expire, in Unix milliseconds.
CLUSTERS_KEY = "probewatch:clusters"


def live_clusters(fields: dict[bytes, bytes], now: float) -> tuple[set[str], set[str]]:
    """Those that agents write, and those that `view` writes."""
    live = [field.decode().partition(":") for field, expires in fields.items() if int(expires) > now * 1000]
    by_agents = {name for writer, _, name in live if writer == "agent"}
    by_view = {name for writer, _, name in live if writer == "view"}
    return by_agents, by_view


def _short_form(address: str) -> str:
    """Kubernetes gives addresses in that form. The C library confirms that far faster than `ipaddress` can."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    is_mixed = ":" in address and "." in address  # The two differ on how to write IPv4 within IPv6.
    with suppress(OSError):
        if not is_mixed and socket.inet_ntop(family, socket.inet_pton(family, address)) == address:
            return address
    return str(ip_address(address))


class Keys:
    """Names are percent-encoded, so none can reach into another's keys or act as a pattern."""

    def __init__(self, cluster: str) -> None:
        self.prefix = f"probewatch:{percent_encoded(cluster)}:"

    def pod(self, namespace: str, name: str) -> str:
        return f"{self.prefix}pod:{percent_encoded(namespace)}/{percent_encoded(name)}"

    def uid(self, uid: str) -> str:
        return f"{self.prefix}uid:{percent_encoded(uid)}"

    def ip(self, address: str) -> str:
        return f"{self.prefix}ip:{_short_form(address)}"

    def node(self, node: str) -> str:
        return f"{self.prefix}node:{percent_encoded(node)}"

    def claim(self, node: str) -> str:
        return f"{self.prefix}claim:{percent_encoded(node)}"

    def channel(self, node: str) -> str:
        return f"{self.prefix}changes:{percent_encoded(node)}"
