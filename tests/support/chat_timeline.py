"""An alerter and its chat receivers, on a clock that the test moves."""

from collections import defaultdict

from probewatch.alerter import chat_wording
from probewatch.alerter.channel import Audience
from probewatch.alerter.notices import Notices
from probewatch.alerter.rules import load_rules
from tests.model.simulation import TEN_O_CLOCK as T
from tests.support.assessments import in_order
from tests.support.states import Tracking

PAGE = "https://pw.example/prefix/"


class Timeline:
    """An alerter whose receivers take each message at once, unless they are `down`."""

    def __init__(self, *changes, receivers=("chat",), page_url=PAGE, room=20_000, **rules):
        self._room = room
        self._waiting = in_order(changes)[::-1]
        self._rules = load_rules(rules)
        self._page_url = page_url
        self.second = 0
        self.down = set()
        self.taken = defaultdict(list)
        self.fired = 0
        self.tracker = Tracking(self._rules)
        self.restart(*receivers)

    def restart(self, *receivers):
        earlier = self.tracker
        self.tracker = Tracking(self._rules)
        self._receivers = list(receivers)
        self.notices = Notices(self.tracker, [Audience(each, room_for_names=self._room) for each in receivers])
        self.tracker.go_on_from(earlier, T + self.second)
        self.notices.restore()
        return self

    def until(self, second):
        while self.second < second:
            self.second += 1
            now = T + self.second
            while self._waiting and self._waiting[-1].time.timestamp() <= now:
                self.tracker.apply(self._waiting.pop(), now)
            changed = self.tracker.evaluate(now)
            self.fired += sum(alert.firing for alert in changed)
            self.notices.update(changed, now)
            for receiver in set(self._receivers) - self.down:
                self._deliver(receiver)
        return self

    def _deliver(self, receiver):
        while owed := self.notices.owed_to(receiver):
            self.taken[receiver].append((self.second, chat_wording.next_message(owed[0], receiver, self._page_url)))
            owed[0].sent[receiver] += 1

    def has_forgotten_all(self):
        return not any(each.announced for each in self.tracker.channels_of(self._receivers).values())

    def messages(self, receiver="chat"):
        return [message for _, message in self.taken[receiver]]

    def kinds(self, receiver="chat"):
        return [(second, message.kind) for second, message in self.taken[receiver]]
