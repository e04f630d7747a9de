"""Errors that are shown to a person as one line."""


class ProbewatchError(Exception):
    """The message names the cause and the remedy."""

    exit_code = 2


class UnavailableError(ProbewatchError):
    """A server could not be reached. Services retry; one-off commands exit."""


class RefusedError(ProbewatchError):
    """A server was reached and refused the login or the request."""
