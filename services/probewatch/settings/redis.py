"""How to reach and log in to the Redis that holds a readiness view."""

from pathlib import Path

from pydantic import SecretStr

from probewatch.settings.fields import Concern, setting


class RedisSettings(Concern):
    redis: str | None = setting(
        None,
        "redis://, rediss:// or unix:// URL, or redis+sentinel://HOST:PORT,HOST:PORT/NAME.",
        pattern=r"^(rediss?(\+sentinel)?|unix)://",
    )
    redis_user: str | None = setting(None, "ACL user.")
    redis_password: SecretStr | None = setting(None, "Password.")
    redis_password_file: Path | None = setting(None, "A file with the password. It is read again after an error.")
    redis_sentinel_password_file: Path | None = setting(None, "A file with the Sentinels' own password.")
    redis_ca: Path | None = setting(None, "CA bundle for rediss://.")
    redis_cert: Path | None = setting(None, "Client certificate for rediss://.")
    redis_key: Path | None = setting(None, "That certificate's key.")
