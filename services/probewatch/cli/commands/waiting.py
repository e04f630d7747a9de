"""The `wait` command, which is a gate for deploys."""

import asyncio
import sys
import time
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

import click

from probewatch.cli.inputs import ask_server, log_plainly, uses_kafka, uses_server
from probewatch.cli.options import FOLD, KAFKA, KUBERNETES, SERVER, Duration, output_option, with_configuration
from probewatch.errors import ProbewatchError
from probewatch.settings.configuration import Configuration

if TYPE_CHECKING:
    from probewatch.contracts.answers import Rollout
    from probewatch.contracts.api import Reply
    from probewatch.core.selection import Scope

Report = Callable[["Reply[Rollout]"], None]
EXIT_INTERRUPTED = 130  # Click's own code for Ctrl-C is 1, which here would blame the revision.


@click.command()
@click.argument("workload", metavar="KIND/NAME")
@click.option("--namespace", "-n", metavar="NAME", default="default", show_default=True)
@click.option("--stable", type=Duration(), default="60s", show_default=True, help="How long it must stay ready.")
@click.option("--timeout", type=Duration(), default="10m", show_default=True, help="When to give up.")
@output_option
@with_configuration("cluster", SERVER, KUBERNETES, KAFKA, FOLD)
def wait(config: Configuration, workload: str, namespace: str, stable: float, timeout: float, output: str) -> None:
    """Wait until a Deployment's, StatefulSet's or DaemonSet's latest revision is rolled out and stays ready.

    It reads --server, --kafka, or else the kubeconfig's cluster. Exit 0 once it is stable, 1 as soon as that revision
    has a problem, 2 if the source cannot be read, and 3 if the time runs out.
    """
    from probewatch.cli.reports.rollout import Progress
    from probewatch.core.selection import Scope, split_workload
    from probewatch.core.workloads.views import KINDS_THAT_ROLL_OUT
    from probewatch.queries.gate import Gate, Outcome

    kind, name = split_workload(workload)
    if not name or kind not in [each.lower() for each in KINDS_THAT_ROLL_OUT]:
        raise ProbewatchError("name a workload as deployment/NAME, statefulset/NAME or daemonset/NAME")
    log_plainly(config.settings)
    scope = Scope(namespace, workload)
    gate = Gate(scope, stable, time.time())
    progress = Progress(gate, stable, output)
    outcomes: list[Outcome] = []
    is_over = asyncio.Event()

    def report(reply: "Reply[Rollout]") -> None:
        outcome = gate.judge(reply)
        progress.show()
        if outcome is not None:
            outcomes.append(outcome)
            is_over.set()

    try:
        _follow(config, scope, report, is_over, timeout)
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
    outcome = outcomes[0] if outcomes else gate.give_up()
    progress.conclude(outcome)
    sys.exit(int(outcome))


def _follow(config: Configuration, scope: "Scope", report: Report, is_over: asyncio.Event, seconds: float) -> None:
    from probewatch.embedded import watch as from_cluster
    from probewatch.queries import from_kafka
    from probewatch.queries.rollouts import rollouts_reply
    from probewatch.runtime.service import together

    async def until_over(following: Coroutine[Any, Any, None]) -> None:
        await together(following, is_over.wait(), asyncio.sleep(seconds))

    if uses_server(config, None):
        ask_server(config, lambda server: until_over(server.follow_rollouts(scope, report)))
        return
    # With one node's pods alone, no controller would be read.
    settings = config.settings.model_copy(update={"node": None, "kubelet_url": None, "kubelet_log": None})
    follow = from_kafka.follow_status if uses_kafka(config) else from_cluster.follow_status
    asyncio.run(until_over(follow(settings, scope.namespace, lambda now: report(rollouts_reply(now, scope)))))
