"""The finding about calls that have no route to the pod."""

from probewatch.contracts.wording import counted
from probewatch.core.advice.history import Advice, ContainerHistory


def unreachable(history: ContainerHistory) -> Advice | None:
    """A call or two can also find no route while a pod's network is set up, so the threshold must have been reached."""
    verdicts = [fact for fact in history.select("failed", "never_ready") if fact.is_unreachable]
    if not verdicts:
        return None
    pods = counted(len({fact.pod for fact in verdicts}), "pod")
    return Advice(
        "unreachable",
        verdicts[-1].probe or "",
        "could not be reached from its own node: look at the node's network plugin and routes, and not at the app",
        [f"The kubelet had no route to {pods}, which took a probe to its threshold {counted(len(verdicts), 'time')}."],
        None,
        "No setting of the probe would have helped.",
    )
