"""Words redis-py's errors alike for the view's writers and its readers."""

import re

from redis.exceptions import AuthenticationError, NoPermissionError

from probewatch.errors import ProbewatchError, RefusedError, UnavailableError


def explain(error: Exception, url: str) -> ProbewatchError:
    where = "Redis at " + re.sub(r"(?<=://).*@", "", url).partition("?")[0]
    reason = str(error).rstrip(".")
    if isinstance(error, AuthenticationError):
        return RefusedError(f"{where} refused the login. Check the user and the password.")
    if isinstance(error, NoPermissionError) or "ACL failure" in reason or "can't run this command" in reason:
        return RefusedError(f"{where} denied permission ({reason}). Grant the ACL in docs/readiness.md.")
    return UnavailableError(f"cannot use {where}: {reason}. Check the URL.")
