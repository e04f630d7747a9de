"""Which receivers get which alerts."""

import pytest

from probewatch.alerter.routes import Routes
from probewatch.alerter.state import Alert, Subject
from probewatch.errors import ProbewatchError
from probewatch.settings import Settings

RECEIVERS = ("notify_0", "notify_1", "webhook_0")
SHOP = {"labels": {"team": "shop"}, "to": "notify_0"}
PAY = {"namespaces": "pay-*", "severities": "critical", "to": ["notify_1"]}


def routes_of(*routes):
    urls = {"notify": ["json://127.0.0.1/a", "json://127.0.0.1/b"], "webhooks": ["http://127.0.0.1/"]}
    return Routes(Settings(routes=list(routes), labels=["team"], **urls))


def receivers(routes, namespace=None, severity="critical", node=None, **labels):
    subject = Subject("default", namespace, namespace and "Deployment/web", node=node, labels=tuple(labels.items()))
    alert = Alert({"severity": severity}, {}, 0, subject=subject)
    return tuple(each for each in RECEIVERS if routes.sends_to(each, alert))


def test_an_alert_goes_to_every_route_that_it_matches():
    routes = routes_of(SHOP, PAY)
    assert receivers(routes, "web", team="shop") == ("notify_0",)
    assert receivers(routes, "pay-eu") == ("notify_1",)
    assert receivers(routes, "pay-eu", team="shop") == ("notify_0", "notify_1")


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ([], ("webhook_0",)),
        ([{"to": "webhook_0"}], ("webhook_0",)),
        ([{"namespaces": "other", "to": "webhook_0"}], RECEIVERS),
    ],
    ids=["one that no route names", "one that takes everything", "all, if each has its routes"],
)
def test_an_alert_that_matches_no_route_still_reaches_someone(more, expected):
    routes = routes_of(SHOP, PAY, *more)
    assert receivers(routes, "pay-eu", "warning") == receivers(routes, node="node-a") == expected


def test_everybody_hears_that_probewatch_is_blind():
    assert receivers(routes_of(SHOP, PAY)) == RECEIVERS


@pytest.mark.parametrize(
    ("route", "phrase"),
    [
        ({"to": "notify_2"}, "'notify_2' is no receiver's name. The receivers are notify_0, notify_1, webhook_0"),
        ({"to": "slack://s3cret"}, "no receiver's name"),
        ({"namespaces": "shop"}, "bad to"),
        ({"severity": "critical", "to": "notify_0"}, "'severities'"),
        ({"labels": {"owner": "x"}, "to": "notify_0"}, "add 'owner' to"),
    ],
)
def test_a_route_that_cannot_work_is_refused(route, phrase):
    with pytest.raises(ProbewatchError, match=phrase) as raised:
        routes_of(route)
    assert "s3cret" not in str(raised.value)
