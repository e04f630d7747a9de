"""What a chat message says. Only `Message.links` may be shown as links, and everything else is made harmless."""

from typing import Literal, NamedTuple

from probewatch.alerter.channel import is_urgent
from probewatch.alerter.chat_text import harmless, harmless_command
from probewatch.alerter.state import Alert, Notice
from probewatch.alerter.wording import link_to_view
from probewatch.contracts.times import spoken_duration, to_datetime
from probewatch.contracts.wording import counted, some_of
from probewatch.core.links import absolute, link, link_to_incident

Kind = Literal["failure", "warning", "success"]  # These are the names that Apprise has for them.

LONGEST_TITLE = 200
LONGEST_LINE = 600
SHORTEST_LINE = 40
_IMPACT_WORDS = {"down": "is down", "major": "is degraded", "minor": "has a problem"}
LOG_LINES = 5
_HEADINGS = {
    "state": "State",
    "workloads_down": "No ready pod left",
    "last_change": "Last change",
    "rollback": "Roll back",
    "finding": "Finding",
    "runbook": "What to do",
}
_LISTED = "Worst first: "


class Message(NamedTuple):
    notice_id: str  # A paging service matches an end to its beginning by this.
    kind: Kind
    title: str
    lines: list[str]
    links: dict[str, str]  # The key is the link's text.
    command: str = ""
    names: str = ""  # The list of workloads has been made to fit, and is cut last.

    def body(self, longest: int, *, as_markdown: bool) -> str:
        """The longest lines are cut until it fits, so that the links stay whole."""
        links = [f"[{text}]({url})" if as_markdown else f"{text}: {url}" for text, url in self.links.items()]
        ending = [*links, self.command] if self.command else links
        names = [self.names] if self.names else []
        between = "\n\n" if as_markdown else "\n"
        for width in range(LONGEST_LINE, SHORTEST_LINE - 1, -20):
            body = between.join([*(_cut(line, width) for line in self.lines), *names, *ending])
            if len(body) <= longest:
                return body
        return _cut(between.join([*names, *ending, *self.lines]), longest)


def next_message(notice: Notice, receiver: str, page_url: str | None) -> Message:
    if notice.follows:
        return follow_up(notice, page_url)
    return ending(notice, page_url) if notice.sent[receiver] else beginning(notice, page_url)


def beginning(notice: Notice, page_url: str | None) -> Message:
    """The title has the workload and its impact. Then come the cause, in its own words, and what to do."""
    lead = notice.lead
    texts = lead.annotations
    fault = texts["summary"]
    if not _is_about_many(notice):
        fault = "It" + fault.removeprefix(lead.about.name) if fault.startswith(lead.about.name) else fault
    cause = ": ".join(filter(None, [fault, texts.get("description")]))
    lines = [f"{'The worst' if notice.is_overflow else 'Cause'}: {cause}"]
    if incident := notice.incident:
        lines.append(f"{'Presumed from' if incident.presumed else 'Evidence'}: {incident.evidence}")
    lines += [f"{heading}: {texts[name]}" for name, heading in _HEADINGS.items() if name in texts]
    if logs := texts.get("logs"):
        lines += [f"Log: {each}" for each in logs.split("\n")[-LOG_LINES:]]
    since = f"Since {to_datetime(notice.began_at):%Y-%m-%d %H:%M:%S} UTC. " if notice.began_at else ""
    lines.append(f"{since}Alerts: {_rules_of(notice)}")
    message = _message(notice, _kind_of(notice), _headline(notice), lines, page_url)
    return message._replace(names=_names_in(notice)) if _is_about_many(notice) else message


def follow_up(notice: Notice, page_url: str | None) -> Message:
    assert notice.follows is not None
    names = list(notice.mentions)
    title = f"{some_of(names, most=2)} {'is' if len(names) == 1 else 'are'} affected too"
    if notice.incident:
        line = f"The incident was announced before, and now has {counted(notice.incident.workloads, 'workload')}."
    else:
        line = "An earlier message had no room for this."
    message = _message(notice, _kind_of(notice), title, [line], page_url)
    return message._replace(notice_id=notice.follows, names=_names_in(notice))


def ending(notice: Notice, page_url: str | None) -> Message:
    what = _subject_of(notice)
    if notice.is_silenced:
        line = "Nobody is notified until the silence ends. If it is still broken then, it pages again."
        return _message(notice, "success", f"Silenced: {what}", [line], page_url)
    lasted = (notice.recovered_at or notice.ended_at or 0) - (notice.began_at or notice.opened_at)
    lines = [f"It lasted {spoken_duration(max(1, lasted))}. Alerts: {_rules_of(notice)}"]
    return _message(notice, "success", f"Resolved: {what}", lines, page_url)


def trial(trial_id: str, cluster: str, page_url: str | None) -> Message:
    """The message of `probewatch test-message`."""
    lines = [harmless(f"Nothing is wrong. Messages about the cluster {cluster} will arrive here.")]
    links = {"Page": absolute(page_url, link(""))} if page_url else {}
    return Message(trial_id, "warning", "Test message from probewatch", lines, links)


def _message(notice: Notice, kind: Kind, headline: str, lines: list[str], page_url: str | None) -> Message:
    cluster = notice.lead.labels.get("cluster", "")
    title = f"{_cut(harmless(headline), LONGEST_TITLE)} ({_cut(harmless(cluster), SHORTEST_LINE)})"
    lines = [harmless(line) for line in lines]
    if page_url:
        return Message(notice.id, kind, title, lines, _links(notice, cluster, page_url))
    command = harmless_command(notice.lead.annotations["explain"])
    return Message(notice.id, kind, title, lines, {}, f"History: {command}")


def _kind_of(notice: Notice) -> Kind:
    return "failure" if is_urgent(notice.lead) else "warning"


def _is_about_many(notice: Notice) -> bool:
    return notice.is_overflow or notice.spans_workloads or len(notice.mentions) > 1


def _first_names(notice: Notice) -> str:
    """They are this receiver's own, though the incident may reach other teams' workloads too."""
    names = list(notice.mentions) or [notice.lead.about.name]
    return some_of(names, len(names) + len(notice.unmentioned), most=3)


def _subject_of(notice: Notice) -> str:
    incident = notice.incident
    if incident and incident.scope == "node":
        return f"the trouble of node {incident.names}"
    if incident and incident.scope == "shared":
        return f"the shared outage of {_first_names(notice)}"
    return _first_names(notice) if _is_about_many(notice) else notice.lead.about.name


def _headline(notice: Notice) -> str:
    incident = notice.incident
    if notice.is_overflow:
        return f"{_subject_of(notice)}: {counted(sum(notice.counts.values()), 'alert')}, too fast for a message each"
    if incident and notice.spans_workloads:
        size = f"{counted(incident.workloads, 'workload')} and {counted(incident.pods, 'pod')}"
        if incident.scope == "shared":
            others = " with others" if incident.workloads > len(notice.mentions) + len(notice.unmentioned) else ""
            return f"{_first_names(notice)} failed together{others}: {size}"
        if notice.lead.impact != "minor":
            return f"Node {incident.names} is failing, with {size}"
    after = ", after a rollout" if incident and incident.scope == "rollout" else ""
    return _impact_of(notice.lead) + after


def _impact_of(alert: Alert) -> str:
    impact = alert.annotations.get("impact")
    if not impact:
        return alert.annotations["summary"]
    what = (
        f"{alert.about.name} {_IMPACT_WORDS[alert.impact]}" if alert.about.namespace else alert.annotations["summary"]
    )
    return f"{what}: {impact}"


def _names_in(notice: Notice) -> str:
    more = f" and {len(notice.unmentioned)} more, which follow" if notice.unmentioned else ""
    return _LISTED + harmless(", ".join(notice.mentions)) + more if notice.mentions else ""


def _links(notice: Notice, cluster: str, page_url: str) -> dict[str, str]:
    if notice.is_overflow:
        return {"All problems": absolute(page_url, link("", cluster=cluster))}
    # An incident's id depends on which of its members was found first, so the correlator may have given it another.
    # The subject's view is therefore always linked too.
    links = {"Incident": absolute(page_url, link_to_incident(cluster, notice.incident.id))} if notice.incident else {}
    return links | {"History": link_to_view(page_url, notice.lead.labels)}


def _rules_of(notice: Notice) -> str:
    rules = sorted(notice.counts.items(), key=lambda item: -item[1])
    return some_of([rule if count == 1 else f"{rule} ({count})" for rule, count in rules])


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"
