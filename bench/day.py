"""Counts the chat messages of a simulated day in a large cluster: python -m bench.day [HOURS]

One of 5,000 workloads fails every 5 s for a cause of its own: mostly in one pod of its three, and one time in ten
wholly. Ten shared outages, each of six workloads, must all be named.
"""

import random
import re
import sys
from collections import Counter

from tests.support.assessments import fail, healthy, recover, replicas
from tests.support.chat_timeline import Timeline

WORKLOADS = 5000
OUTAGES = 10
WAYS = ("http_503", "timeout", "refused")


def simulate(hours, seed=1):
    chance = random.Random(seed)
    seconds = int(hours * 3600)
    workloads = [replicas(f"w{n}", *(f"node-{chance.randrange(1000)}" for _ in range(3))) for n in range(WORKLOADS)]
    changes = healthy(*(each for pods in workloads for each in pods))
    planted = [[workloads.pop() for _ in range(6)] for _ in range(OUTAGES)]
    for number, members in enumerate(planted):
        began = (number + 0.5) * seconds / OUTAGES
        way = chance.choice(WAYS)
        for pods in members:
            changes += [*fail(began + chance.uniform(0, 4), *pods, way=way), *recover(began + 300, *pods)]
    began = 0
    while (began := began + chance.expovariate(1 / 5)) < seconds:
        pods = workloads.pop(chance.randrange(len(workloads) - 200))  # The last 200 may still be failing.
        workloads.append(pods)
        failing = pods if chance.random() < 0.1 else pods[:1]
        changes += fail(began, *failing, way=chance.choice(WAYS))
        changes += recover(began + chance.uniform(30, 300), *failing)
    messages = Timeline(*changes).until(seconds + 1200).messages()
    begun = [each for each in messages if each.kind != "success"]
    names = [(set(re.findall(r"Deployment/w\d+", f"{each.title} {each.names}")), each) for each in begun]
    wanted = [{pods[0]["workload"] for pods in members} for members in planted]
    return {
        "outages named": sum(each <= set().union(*(named for named, _ in names)) for each in wanted),
        "as one incident": sum(
            any(each <= named and "together" in one.title for named, one in names) for each in wanted
        ),
        "messages of shared outages": sum("together" in each.title for each in begun),
        "messages": len(messages),
        "by kind": dict(Counter(each.kind for each in messages)),
    }


if __name__ == "__main__":
    print(simulate(float(sys.argv[1]) if sys.argv[1:] else 24))
