"""Readers of states, for tests that tell their story in changes."""

from probewatch.alerter.dry_run import DryRun
from probewatch.alerter.tracker import AlertTracker
from probewatch.contracts.records import Change
from probewatch.core.problems.retelling import Retelling


class Tracking(AlertTracker):
    """It is told changes, and gives the tracker the states that the compactor would have published."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.retelling = Retelling()
        self.topic = {}

    def apply(self, change, now, stored_at=None):
        update = self.retelling.apply(change, now if stored_at is None else stored_at)
        self.topic[update.key] = update
        self.add_evidence(change)
        self.update(update, now)

    def go_on_from(self, earlier, now, saved=None):
        """As after a restart: it loads what the earlier one saved, and then reads the topic."""
        self.restore(saved or earlier.dump())
        self.retelling = earlier.retelling
        self.topic = earlier.topic
        for update in self.topic.values():
            self.update(update, now)
        return self


def dry_run(records, settings):
    run = DryRun(settings)
    retelling = Retelling()
    for change in (each for each in records if isinstance(each, Change)):
        run.step([change], [retelling.apply(change)], change.time.timestamp())
    return run.notices()


def teller_of(assessment):
    """Returns a function that gives the assessment a record, with the state that follows from it."""
    retelling = Retelling()

    def tell(record):
        if isinstance(record, Change):
            assessment.health.update(retelling.apply(record))
        assessment.add_evidence(record)

    return tell
