"""The history that `serve` keeps, who may read it, and how others find it."""

from pathlib import Path

from pydantic import SecretStr

from probewatch.settings.fields import Concern, Url, Words, setting


class WebSettings(Concern):
    history_file: Path | None = setting(None, "The history's database. By default it is under ~/.local/state.")
    history_days: float = setting(14.0, "Days for which the history keeps a record.", gt=0, le=400)
    history_bytes: int = setting(8 * 1024**3, "The history's bound. Past it, the oldest records go.", ge=1024**2)
    clusters: Words = setting([], "The clusters of Kafka that `serve` follows. By default it follows all.")
    web_token: SecretStr | None = setting(
        None, "The token that `serve` and the alerter's /metrics ask for, and that --server sends."
    )
    web_token_file: Path | None = setting(None, "A file with that token. It is read for each request.")
    login_by_proxy: bool = setting(False, "A proxy in front of `serve` does the login, so it needs no token.")
    path_prefix: str = setting(
        "", "The path under which a proxy passes requests on, such as /probewatch.", pattern=r"^(/[\w~-][\w.~-]*)*/?$"
    )
    page_url: Url | None = setting(None, "Where people open the page. Alerts and chat messages link to it.")
    server: Url | None = setting(None, "Ask the `probewatch serve` at this URL.")
