"""What a chat message says. Only `Message.links` may be shown as links, and everything else is made harmless."""

from typing import Literal, NamedTuple

from probewatch.alerter.chat_text import harmless, harmless_command
from probewatch.alerter.cluster_view import WIDE_SCOPES
from probewatch.alerter.notices import is_urgent
from probewatch.alerter.state import Notice
from probewatch.alerter.wording import link_to_view
from probewatch.contracts.times import spoken_duration
from probewatch.contracts.wording import counted, some_of
from probewatch.core.links import absolute, link, link_to_incident

Kind = Literal["failure", "warning", "success"]  # These are the names that Apprise has for them.

LONGEST_TITLE = 200
LONGEST_LINE = 600
SHORTEST_LINE = 40
_INCIDENT_TITLES = {
    "node": "Node incident on {}",
    "shared": "Shared outage of {}",
    "rollout": "Bad rollout of {}",
    "workload": "{} is down",
}


class Message(NamedTuple):
    notice_id: str  # A paging service matches an end to its beginning by this.
    kind: Kind
    title: str
    lines: list[str]
    links: dict[str, str]  # The key is the link's text.
    command: str = ""

    def body(self, longest: int, *, as_markdown: bool) -> str:
        """The longest lines are cut until it fits, so that the links stay whole."""
        links = [f"[{text}]({url})" if as_markdown else f"{text}: {url}" for text, url in self.links.items()]
        ending = [*links, self.command] if self.command else links
        between = "\n\n" if as_markdown else "\n"
        for width in range(LONGEST_LINE, SHORTEST_LINE - 1, -20):
            body = between.join([*(_cut(line, width) for line in self.lines), *ending])
            if len(body) <= longest:
                return body
        return _cut(between.join([*ending, *self.lines]), longest)


def beginning(notice: Notice, page_url: str | None) -> Message:
    texts = notice.lead.annotations
    lines = []
    if incident := notice.incident:
        if incident.scope in WIDE_SCOPES:
            lines.append(f"Affected: {counted(incident.workloads, 'workload')}, {counted(incident.pods, 'pod')}")
        if incident.evidence:
            lines.append(f"Evidence: {incident.evidence}")
    if notice.is_overflow:
        lines.append("They came too fast to get a message each.")
    lines.append(f"Alerts: {_rules_of(notice)}")
    if incident or notice.is_overflow:
        lines.append(f"{'One of them' if sum(notice.counts.values()) > 1 else 'Problem'}: {texts['summary']}")
    headings = {
        "description": "Reason",
        "workloads_down": "No ready pod left",
        "finding": "Finding",
        "runbook": "Check first",
        "since": "Since",
    }
    lines += [f"{heading}: {texts[name]}" for name, heading in headings.items() if name in texts]
    return _message(notice, "failure" if is_urgent(notice.lead) else "warning", "Firing", lines, page_url)


def ending(notice: Notice, page_url: str | None) -> Message:
    lasted = spoken_duration(max(1, (notice.ended_at or 0) - notice.opened_at))
    return _message(notice, "success", "Resolved", [f"Resolved after {lasted}: {_rules_of(notice)}"], page_url)


def trial(trial_id: str, cluster: str, page_url: str | None) -> Message:
    """The message of `probewatch test-message`."""
    lines = [harmless(f"Nothing is wrong. Messages about the cluster {cluster} will arrive here.")]
    links = {"Page": absolute(page_url, link(""))} if page_url else {}
    return Message(trial_id, "warning", "Test message from probewatch", lines, links)


def _message(notice: Notice, kind: Kind, status: str, lines: list[str], page_url: str | None) -> Message:
    cluster = notice.lead.labels.get("cluster", "")
    title = _cut(harmless(f"{status} in {cluster}: {_headline(notice)}"), LONGEST_TITLE)
    lines = [harmless(line) for line in lines]
    if page_url:
        return Message(notice.id, kind, title, lines, _links(notice, cluster, page_url))
    return Message(
        notice.id, kind, title, lines, {}, f"History: {harmless_command(notice.lead.annotations['explain'])}"
    )


def _headline(notice: Notice) -> str:
    if notice.is_overflow:
        return counted(sum(notice.counts.values()), "more alert")
    if notice.incident:
        return _INCIDENT_TITLES[notice.incident.scope].format(notice.incident.names)
    return notice.lead.annotations["summary"]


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
