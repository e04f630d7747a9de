"""The names and labels that identify a record."""

from probewatch.settings.fields import Concern, Words, setting


class IdentitySettings(Concern):
    cluster: str = setting(
        "default", "The cluster's name, part of every key, id and alert.", pattern=r"^[a-zA-Z0-9_.:@-]{1,128}$"
    )
    node: str | None = setting(None, "The node's name.", pattern=r"^[a-zA-Z0-9_.-]{1,253}$")
    labels: Words = setting([], "Labels of pods, workloads and namespaces to carry on records and alerts.")
