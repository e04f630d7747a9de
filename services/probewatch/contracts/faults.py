"""Everything that can be wrong with a pod or a node, with a row for each.

A row holds every name and sentence that its fault has. To add a fault, add its row, detect it, and give its alert a
section in docs/alerts.md.

A fault has up to three public names. `reason` is what `status` and `problem.v1` call it. `condition` is the `kind` of
its trouble in `states`, and the `when` of a rule. `alert` is the name of its default rule. They are not one name
because they do not map one to one: a pod can be `unready` for three reasons, and one kill pages without being a reason.
"""

from typing import NamedTuple

_DESCRIBE_POD = "kubectl describe pod {pod} -n {namespace}"
_DESCRIBE_NODE = "kubectl describe node {node}"
DESCRIBE_WORKLOAD = "kubectl describe {workload} -n {namespace}"
_LAST_LOGS = "kubectl logs {pod} -n {namespace} -c {container} --previous"
_ADVISE = "probewatch advise {workload} -n {namespace}"
_EXPLAIN = "probewatch explain {namespace}/{pod}"


class Fault(NamedTuple):
    words: str  # They follow the name of a pod or a workload.
    reason: str | None = None
    condition: str | None = None
    advice: str = ""
    next_command: str = _DESCRIBE_POD
    blocks: bool = False  # It keeps containers from being created or from staying alive, and is a cause of `blocked`.
    is_warning: bool = False  # A pod that has it may well be serving.
    is_kill: bool = False
    alert: str | None = None
    headline: str | None = None  # Its alert says this instead of `words`.
    also_fires: str | None = None  # It has no alert of its own, and fires the rules of this condition.
    # These are the defaults of its rule. Alertmanager sends no notice of an alert that resolves within its group_wait,
    # so a kill's alert is held open.
    wait: str = "0s"
    hold: str = "0s"
    severity: str = "critical"  # A critical one is a warning instead while its impact is minor.
    unless_explained: bool = False


# A pod has one reason at a time, which is the first that fits. So the most specific come first.
FAULTS = (
    Fault(
        "cannot create its pods",
        reason="pods_not_created",
        condition="pods_not_created",
        advice="Remove what refuses them. Most often it is a quota, Pod Security, a webhook or a ServiceAccount.",
        next_command=DESCRIBE_WORKLOAD,
        alert="PodsNotCreated",
        wait="3m",
    ),
    Fault(
        "has its pods rejected by the kubelet",
        reason="rejected",
        condition="rejected",
        advice="Change what the pod asks for, or what the node allows.",
        next_command="kubectl get pods -n {namespace} --field-selector status.phase=Failed -o wide",
        alert="PodsRejected",
        wait="3m",
    ),
    Fault(
        "has its pods evicted again and again",
        reason="evicted",
        condition="evicted",
        advice="Raise the pod's limit or request of what ran out, or find what uses it.",
        next_command="kubectl get events -n {namespace} --field-selector reason=Evicted",
        alert="PodsEvicted",
        wait="3m",
    ),
    Fault(
        "has failed",
        reason="job_failed",
        condition="job_failed",
        advice="Read its last pod's output. It ends when the Job is deleted, or when a CronJob's later run succeeds.",
        next_command=DESCRIBE_WORKLOAD,
        alert="JobFailed",
        severity="warning",
    ),
    Fault(
        "fits on no node",
        reason="unschedulable",
        condition="unschedulable",
        advice="Lower the requests, mend the selectors, or add a node.",
        blocks=True,
        alert="PodUnschedulable",
        wait="5m",  # An autoscaler needs minutes to add a node.
    ),
    Fault(
        "cannot pull its image",
        reason="image_pull",
        condition="image_pull",
        advice="Check the image's name and tag, the registry, and the pod's imagePullSecrets.",
        blocks=True,
        alert="ImagePullFailing",
        wait="3m",  # The kubelet tries several times in this time, so a fault that passes by itself pages nobody.
    ),
    Fault(
        "cannot create a container",
        reason="config_error",
        condition="config_error",
        advice="Create what the container refers to. Most often a Secret, a ConfigMap or a key is missing.",
        blocks=True,
        alert="ContainerConfigError",
        wait="3m",
    ),
    Fault(
        "cannot mount a volume",
        reason="volume",
        condition="volume",
        advice="Create what the volume refers to, or look at its storage driver.",
        blocks=True,
        alert="VolumeMountFailing",
        wait="5m",  # A disk needs minutes to move to another node.
    ),
    Fault(
        "cannot get its network sandbox",
        reason="sandbox",
        condition="sandbox",
        advice="Look at the node's network plugin and container runtime. The node may be out of addresses.",
        blocks=True,
        alert="PodSandboxFailing",
        wait="3m",
    ),
    Fault(
        "has an init container that keeps failing",
        reason="init_failing",
        condition="init_failing",
        advice="Read the init container's last output with `kubectl logs --previous`.",
        next_command=_LAST_LOGS,
        blocks=True,
        alert="InitContainerFailing",
        wait="3m",
    ),
    Fault(
        "has a postStart hook that fails",
        reason="hook_failing",
        condition="hook_failing",
        advice="The kubelet kills the container each time that its hook fails. Run the hook's command in the image.",
        blocks=True,
        alert="HookFailing",
        wait="3m",
    ),
    Fault(
        "keeps exiting",
        reason="crash_loop",
        condition="crash_loop",
        advice="Read the container's last output with `kubectl logs --previous`. If it is new, roll it back.",
        next_command=_LAST_LOGS,
        blocks=True,
        alert="CrashLooping",
        wait="3m",
    ),
    Fault(
        "keeps running out of memory",
        reason="oom_loop",
        condition="oom_loop",
        advice="Raise the container's memory limit, or find what uses the memory.",
        next_command=_LAST_LOGS,
        blocks=True,
        alert="OutOfMemoryLooping",
        wait="3m",
    ),
    # A loop of kills keeps their alert firing, however long the kubelet waits between them.
    Fault(
        "keeps being killed by its startup probe",
        reason="startup_probe",
        condition="startup_loop",
        advice="Each start is killed. If it is only slow, raise failureThreshold. `probewatch advise` can tell.",
        next_command=_ADVISE,
        blocks=True,
        also_fires="startup_failed",
    ),
    Fault(
        "keeps being killed by its liveness probe",
        reason="liveness_probe",
        condition="liveness_loop",
        advice="Each start is killed. `probewatch advise` tells a slow start from a wrong port or path.",
        next_command=_ADVISE,
        blocks=True,
        also_fires="liveness_killed",
    ),
    Fault(
        "is on a node that is not ready",
        reason="node",
        condition="node_not_ready",
        advice="Look at the machine and its kubelet. A workload pages too only if it has no ready pod left.",
        next_command=_DESCRIBE_NODE,
        alert="NodeNotReady",
        headline="is not ready",
        wait="2m",  # A node reboots in about this time, and its pods are evicted after five minutes.
    ),
    Fault(
        "has a probe that cannot run",
        reason="probe_errored",
        condition="probe_blocks",
        advice="Mend the probe. Most often its command is not in the image, or its port name is wrong.",
        next_command=_EXPLAIN,
        blocks=True,
        alert="ProbeKeepsPodUnready",
        headline="is kept out of service by a probe that cannot run",
        wait="3m",
    ),
    Fault(
        "is not passing its readiness probe",
        reason="readiness_probe",
        condition="unready",
        advice="Read the pod's log, and check what it depends on. It gets no traffic from its Services meanwhile.",
        next_command=_EXPLAIN,
        alert="PodUnready",
        headline="is not ready",
        wait="5m",
        unless_explained=True,
    ),
    Fault("waits for a readiness gate", reason="readiness_gate"),
    Fault(
        "is stuck",
        reason="stuck",
        condition="stuck",
        advice="No known fault fits, so read the pod's Events with `kubectl describe`.",
        blocks=True,
        alert="PodStuck",
        wait="2m",  # This is on top of the 5 minutes after which it counts as stuck.
        unless_explained=True,
    ),
    Fault(
        "has a rollout that is past its deadline",
        reason="rollout_stalled",
        condition="rollout_stalled",
        advice="Look at its newest pods. Mend them, raise progressDeadlineSeconds, or use `kubectl rollout undo`.",
        next_command=DESCRIBE_WORKLOAD,
        is_warning=True,
        alert="RolloutStalled",
        severity="warning",
    ),
    Fault(
        "keeps changing its readiness",
        reason="flapping",
        condition="flapping",
        advice="The pod keeps leaving its Services. Look for a probe that times out under load.",
        next_command=_ADVISE,
        is_warning=True,
        alert="ReadinessFlapping",
        severity="warning",
        unless_explained=True,
    ),
    Fault(
        "has a probe that cannot run",
        reason="probe_errored",
        condition="errored",
        advice="The kubelet ignores this probe. Most often its command is not in the image.",
        next_command=_EXPLAIN,
        is_warning=True,
        alert="ProbeCannotRun",
        unless_explained=True,
        wait="2m",
        severity="warning",
    ),
    Fault(
        "has a probe that is no longer called",
        reason="probe_stalled",
        condition="stalled",
        advice="The kubelet no longer calls this probe. Look at the node's container runtime.",
        next_command=_EXPLAIN,
        is_warning=True,
        alert="ProbeStalled",
        wait="2m",
        severity="warning",
    ),
    # The rest are no reason of their own.
    Fault(
        "has never become ready",
        condition="never_ready",
        advice="Check the readiness probe's path and port, and what the application waits for.",
        alert="PodNeverReady",
        wait="10m",
        unless_explained=True,
    ),
    Fault(
        "used up its startup probe's threshold",
        condition="startup_failed",
        advice="The container was killed before it started. If it is only slow, raise failureThreshold.",
        is_kill=True,
        alert="StartupProbeExhausted",
        hold="5m",
    ),
    Fault(
        "was killed by its liveness probe",
        condition="liveness_killed",
        advice="A timeout suggests load or a deadlock. A refusal means that the server had stopped listening.",
        is_kill=True,
        alert="KilledByLivenessProbe",
        hold="5m",
    ),
    Fault("is being removed by an autoscaler", condition="node_leaving"),
    Fault("has a probe that passes only with a warning", condition="warning"),
    Fault(
        "has an agent that stopped reporting",
        condition="node_silent",
        advice="The node is down, or its agent is, or it cannot reach Kafka. Run `probewatch doctor`.",
        alert="NodeAgentSilent",
        wait="10m",
        severity="warning",
        unless_explained=True,
    ),
    Fault(
        "cannot be trusted to report problems",
        condition="blind",
        advice="Until this resolves, no news is not good news. Mend the cause above, and look at the cluster yourself.",
        alert="ProbewatchBlind",
        wait="2m",
    ),
)

BY_REASON = {fault.reason: fault for fault in FAULTS if fault.reason}
BY_CONDITION = {fault.condition: fault for fault in FAULTS if fault.condition}
# A trouble's kind and its reason are mostly of one row. An `unready` one can have the reason of another.
RANK: dict[object, int] = {fault.reason: rank for rank, fault in enumerate(FAULTS)}
RANK |= {(fault.condition, fault.reason): rank for rank, fault in enumerate(FAULTS)}
WARNINGS = frozenset(condition for condition, fault in BY_CONDITION.items() if fault.is_warning)
KILLS = frozenset(condition for condition, fault in BY_CONDITION.items() if fault.is_kill)
# This gives the condition for each `cause` of a `blocked` change.
BLOCKED = {fault.reason: fault.condition for fault in FAULTS if fault.blocks and fault.reason and fault.condition}
