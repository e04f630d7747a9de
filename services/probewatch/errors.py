"""Errors that are shown to a person as one line."""


class ProbewatchError(Exception):
    """The message names the cause and the remedy."""

    exit_code = 2
    without_names: str | None = None  # If the message can name a namespace or a workload, open routes show this.


class UnavailableError(ProbewatchError):
    """A server could not be reached. Services retry; one-off commands exit."""


class RefusedError(ProbewatchError):
    """A server was reached and refused the login or the request."""
