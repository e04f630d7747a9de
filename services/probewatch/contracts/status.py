"""What a service says of itself at `/status`, and an agent also in each record of `readiness`."""

from pydantic import Field

from probewatch.contracts.records import Model


class KubeletCertificate(Model):
    expires: float = Field(description="Unix time.")
    self_signed: bool
    verified: bool = Field(description="The agent is set to verify it.")
    gets_own_token: bool = Field(default=False, description="The kubelet is not sent the token that reads pods.")


class Sources(Model):
    pod_status: str | None = Field(description="pods_api or api_server; null while there is neither.")
    counters: bool
    log: str = Field(
        description="exact (with successes), containers (as at --v=2), probes (--v=1), quiet (--v=0), late, "
        "distrusted (it left lines out), unreadable, or off."
    )
    certificate: KubeletCertificate | None = None


class Status(Model):
    troubles: dict[str, str] = Field(default_factory=dict, description="Why each server or source cannot be used.")
    sources: Sources | None = Field(default=None, description="Of an agent that has begun to watch its node.")
