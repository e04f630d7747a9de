"""What can go wrong around a node, as steps of a simulation."""

import random

from probewatch.core import observations as seen
from tests.model.random_pods import random_pod, varied_pod
from tests.model.simulation import TEN_O_CLOCK, Simulation

OUTAGES = ("api_up", "counters_up", "api_up counters_up", "agent_up", "kafka_up")


def begin(seed, verbosity, *, varied=False):
    """`varied` takes the detailed kubelet, of any version from 1.34 to 1.37, and more kinds of pod."""
    chance = random.Random(seed)
    kubelet = {"detailed": True, "version": chance.choice([34, 34, 35, 36, 37])} if varied else {}
    start = TEN_O_CLOCK - chance.uniform(0, 400)
    simulation = Simulation(start, step=0.5, verbosity=verbosity, seed=seed, **kubelet).run(3)
    for index in range(3):
        _add_pod(simulation, chance, f"pod-{index}")
    return chance, simulation


def _add_pod(simulation, chance, name):
    simulation.kubelet.add((varied_pod if simulation.kubelet.detailed else random_pod)(name, chance))


def run_with(simulation, duration, **settings):
    before = {name: getattr(simulation, name) for name in settings}
    vars(simulation).update(settings)
    simulation.run(duration)
    vars(simulation).update(before)


def cut(simulation, duration, *parts):
    run_with(simulation, duration, **dict.fromkeys(parts, False))


def disturb(simulation, chance, fault):
    kubelet = simulation.kubelet
    duration = chance.uniform(3, 50)
    pod = chance.choice([pod for pod in kubelet.pods.values() if pod.terminating_since is None])
    match fault:
        case "crash":
            kubelet.crash(pod, chance.choice(pod.containers))
        case "crash in an outage":
            kubelet.at(kubelet.now + duration * chance.random(), kubelet.crash, pod, chance.choice(pod.containers))
            cut(simulation, duration, *chance.choice(["api_up", "api_up counters_up"]).split())
        case "restart all" if kubelet.version >= 35:
            kubelet.restart_all_containers(pod)
        case "restart all":
            pass
        case "replace":
            kubelet.delete(pod)
            _add_pod(simulation, chance, pod.name)
        case "roll out":
            kubelet.terminate(pod, chance.uniform(1, 30))
            _add_pod(simulation, chance, f"{pod.name}r")
        case "kubelet":
            kubelet.restart(chance.uniform(0.5, 6))
        case "wipe":
            _lose_the_agents_state(simulation, duration)
        case "repeat":
            simulation.send_twice = not simulation.send_twice
        case "late log":
            run_with(simulation, duration, log_is_stalled=True)
        case "lost lines":
            run_with(simulation, duration, loses_line=lambda line: chance.random() < 0.1)
        case "suppressed lines":  # journald tells of the loss only when it takes lines again.
            cut(simulation, duration, "log_up")
            simulation.machine.observe(seen.LogLost(simulation.now))
        case "slow status":
            run_with(simulation, duration, status_lag=chance.uniform(1, 8))
        case _:
            cut(simulation, duration, *fault.split())


def _lose_the_agents_state(simulation, duration):
    cut(simulation, duration, "agent_up")
    simulation.wipe_agent()
    # Only the lost state knew what the last kubelet thought, so from here the present kubelet's verdicts are the truth.
    simulation.kubelet.take_own_verdicts_as_truth()
