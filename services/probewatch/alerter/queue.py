"""The alerts that one receiver has yet to be sent, most urgent first.

It holds keys, and the receiver is sent each alert as it is by then. So it is no larger than the table of alerts. A key
is with one sender at a time, so a receiver never gets an alert's older state after its newer one.
"""

import math
from collections import OrderedDict
from enum import IntEnum

from probewatch.core.schedule import Schedule


class Urgency(IntEnum):
    KILL = 0
    FIRING = 1
    RESOLVED = 2
    REPEAT = 3  # The receiver has had it, or has refused it.


class DeliveryQueue:
    def __init__(self) -> None:
        self._waiting = {urgency: OrderedDict[str, None]() for urgency in Urgency}
        self._repeats = Schedule()
        # These are being sent. The value is set if the alert has changed meanwhile.
        self._taken: dict[str, Urgency | None] = {}

    @property
    def news_count(self) -> int:
        """How many changes of alerts are waiting."""
        return sum(len(keys) for urgency, keys in self._waiting.items() if urgency is not Urgency.REPEAT)

    def put(self, key: str, urgency: Urgency) -> None:
        if key in self._taken:
            self._taken[key] = urgency
            return
        self._repeats.set(key, math.inf)
        for other, keys in self._waiting.items():
            if other is not urgency:
                keys.pop(key, None)
        self._waiting[urgency][key] = None

    def take(self, most: int, now: float, least_urgent: Urgency = Urgency.REPEAT) -> dict[str, Urgency]:
        """The caller must give each key back, with `finish` or `give_back`."""
        while (due := self._repeats.take_due(now)) is not None:
            self._waiting[Urgency.REPEAT][due] = None
        taken: dict[str, Urgency] = {}
        for urgency, keys in self._waiting.items():
            while keys and len(taken) < most and urgency <= least_urgent:
                key, _ = keys.popitem(last=False)
                taken[key] = urgency
                self._taken[key] = None
        return taken

    def finish(self, key: str, repeat_at: float = math.inf) -> None:
        changed_meanwhile = self._taken.pop(key)
        if changed_meanwhile is None:
            self._repeats.set(key, repeat_at)
        else:
            self.put(key, changed_meanwhile)

    def give_back(self, key: str, urgency: Urgency) -> None:
        """The receiver could not be reached, which is not this alert's fault. It goes behind those of its urgency."""
        changed_meanwhile = self._taken.pop(key)
        self.put(key, urgency if changed_meanwhile is None else changed_meanwhile)
