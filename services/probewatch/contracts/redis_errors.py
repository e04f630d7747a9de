"""Words redis-py's errors alike for the view's writers and its readers."""

from redis.asyncio.sentinel import MasterNotFoundError as AsyncMasterNotFoundError
from redis.exceptions import AuthenticationError, NoPermissionError
from redis.sentinel import MasterNotFoundError

from probewatch.contracts.own_secrets import without_secrets
from probewatch.errors import ProbewatchError, RefusedError, UnavailableError


def explain(error: Exception, url: str) -> ProbewatchError:
    where = f"Redis at {without_secrets(url)}"
    # A Redis that does not know a command repeats its arguments, and those of a login are the password.
    reason = str(error).partition(", with args beginning with")[0].rstrip(".")
    if isinstance(error, MasterNotFoundError | AsyncMasterNotFoundError):
        # Its own text lists each Sentinel's options, and those can hold a password.
        if "AuthenticationError" in reason:
            return UnavailableError(f"the Sentinels of {where} refused the login. Check their own password.")
        return UnavailableError(f"no Sentinel names a live primary for {where}. Check their addresses and its name.")
    if isinstance(error, AuthenticationError):
        return RefusedError(f"{where} refused the login. Check the user and the password.")
    if isinstance(error, NoPermissionError) or "ACL failure" in reason or "can't run this command" in reason:
        return RefusedError(f"{where} denied permission ({reason}). Grant the ACL in docs/readiness.md.")
    if "read only replica" in reason:
        return UnavailableError(f"{where} is a replica. Use an address that follows the primary, or Sentinel.")
    return UnavailableError(f"cannot use {where}: {reason}. Check the URL.")
