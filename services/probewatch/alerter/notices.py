"""What each chat receiver is owed. Routes give receivers different alerts, so each has a channel of its own."""

from collections import Counter
from collections.abc import Iterable

from probewatch.alerter.channel import Audience, Channel
from probewatch.alerter.state import Alert, Notice
from probewatch.alerter.tracker import AlertTracker


class Notices:
    def __init__(self, tracker: AlertTracker, audiences: list[Audience]) -> None:
        self._tracker = tracker
        self._audiences = audiences
        self.dropped = Counter[str]()
        self.restore()

    def restore(self) -> None:
        """Goes on from the state that the tracker has. The receivers may have changed since it was saved."""
        states = self._tracker.channels_of([each.id for each in self._audiences])
        self._channels = {
            each.id: Channel(self._tracker, each, states[each.id], self.dropped) for each in self._audiences
        }

    def owed_to(self, receiver: str) -> list[Notice]:
        return self._channels[receiver].owed()

    def update(self, changed: Iterable[Alert], now: float) -> bool:
        """Takes the alerts that began or ended. Returns whether there is a new message to send."""
        changed = list(changed)
        have_news = [channel.update(changed, now) for channel in self._channels.values()]
        return any(have_news)
