"""Routes: which chat receivers and webhooks get an alert. Every Alertmanager gets all, and has routes of its own."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from probewatch.alerter.rules import Patterns, Selector, as_list, validated
from probewatch.alerter.state import Alert, Subject
from probewatch.errors import ProbewatchError
from probewatch.settings import Settings
from probewatch.settings.names import named


class Route(Selector):
    to: Annotated[list[str], BeforeValidator(as_list), Field(min_length=1)]
    severities: Patterns = []

    @property
    def takes_everything(self) -> bool:
        return self.model_fields_set == {"to"}

    def takes(self, subject: Subject, severity: str) -> bool:
        return self.covers(subject) and (not self.severities or severity in self.severities)


class Routes:
    """An alert goes to the receivers of every route that it matches. One that matches none still reaches someone."""

    def __init__(self, settings: Settings) -> None:
        names = [f"notify_{index}" for index in range(len(settings.notify))]
        names += [f"webhook_{index}" for index in range(len(settings.webhooks))]
        routes = [validated(Route, each, f"route {number}") for number, each in enumerate(settings.routes, 1)]
        for number, route in enumerate(routes, 1):
            _check(route, f"route {number}", names, settings)
        self._routes = [each for each in routes if not each.takes_everything]
        self._always = {name for route in routes if route.takes_everything for name in route.to}
        unnamed = set(names).difference(*(route.to for route in routes))
        self._fallback = unnamed or self._always or set(names)

    def sends_to(self, receiver: str, alert: Alert) -> bool:
        subject = alert.about
        is_about_probewatch = not (subject.namespace or subject.node)
        if not self._routes or receiver in self._always or is_about_probewatch:
            return True
        matching = [route for route in self._routes if route.takes(subject, alert.labels["severity"])]
        return any(receiver in route.to for route in matching) if matching else receiver in self._fallback


def _check(route: Route, where: str, receivers: list[str], settings: Settings) -> None:
    for name in route.to:
        if name not in receivers:
            known = ", ".join(receivers) or f"none, as {named('notify', 'webhooks')} are empty"
            # A URL in its place would be a secret.
            shown = repr(name) if name.isidentifier() else "what it names"
            raise ProbewatchError(f"{where}: bad to: {shown} is no receiver's name. The receivers are {known}.")
    for key in (*route.labels, *route.except_labels):
        if key not in settings.labels:
            raise ProbewatchError(f"{where} can never match: add {key!r} to {named('labels')}, for every service.")
