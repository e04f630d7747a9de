"""The agent's files and socket, and how long its readiness answers stay valid."""

from pathlib import Path

from pydantic import PositiveFloat

from probewatch.settings.fields import Concern, setting


class AgentSettings(Concern):
    state_dir: Path = setting(Path("/var/lib/probewatch"), "Holds the agent's state and spool.")
    heartbeat_file: Path | None = setting(
        None, "The agent touches it each second, for probes that only its own pod answers."
    )
    spool_bytes: int = setting(64 * 1024 * 1024, "The spool's bound.", ge=16384)
    pods_socket: Path | None = setting(None, "Serve the Pods API on this Unix socket.")
    pods_socket_group: int | None = setting(None, "The numeric group that may use that socket.")
    lease: float = setting(15.0, "Seconds for which a node-local answer stands without new evidence.", ge=6)
    kubelet_grace: PositiveFloat = setting(10.0, "Seconds without the kubelet before answers turn unknown.")
    cluster_lease: float = setting(60.0, "The lease of the cluster-wide view.", ge=6)
