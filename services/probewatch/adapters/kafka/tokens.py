"""Tokens for SASL OAUTHBEARER. Each connection gets a new one, since aiokafka cannot log in again on an open one."""

import asyncio

import aiohttp
from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider

from probewatch.adapters.proxies import proxy_for
from probewatch.errors import ProbewatchError
from probewatch.settings import Settings, read_secret, without_secrets
from probewatch.settings.names import named


class OAuthTokens(AbstractTokenProvider):  # type: ignore[misc]
    """From an endpoint for client credentials or, with none, the password itself."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def token(self) -> str:
        settings = self._settings
        url = settings.kafka_oauth_url
        secret = read_secret(settings.kafka_password, settings.kafka_password_file) or ""
        if not url:
            return secret
        form = {"grant_type": "client_credentials", "client_id": settings.kafka_user or "", "client_secret": secret}
        if settings.kafka_oauth_scope:
            form["scope"] = settings.kafka_oauth_scope
        try:
            async with aiohttp.request("POST", url, data=form, proxy=proxy_for(url)) as reply:
                if reply.status in (400, 401, 403):
                    raise errors.SaslAuthenticationFailed(f"the token endpoint answered {reply.status}")
                return str((await reply.json())["access_token"])
        except (aiohttp.ClientError, KeyError, TypeError, ValueError):
            raise OSError(f"{without_secrets(url)} gave no token") from None


class MskTokens(AbstractTokenProvider):  # type: ignore[misc]
    """Signed with whichever AWS credentials the process has, such as those of a pod's service account."""

    def __init__(self, settings: Settings) -> None:
        if not settings.kafka_aws_region:
            raise ProbewatchError(f"AWS_MSK_IAM needs the brokers' region: set {named('kafka_aws_region')}")
        try:
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider  # It is large, and few need it.
        except ImportError as error:
            raise ProbewatchError("AWS_MSK_IAM needs AWS's signer: install `probewatch[msk]`") from error
        self._sign = MSKAuthTokenProvider.generate_auth_token
        self._region = settings.kafka_aws_region

    async def token(self) -> str:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            token, _expiry = await asyncio.to_thread(self._sign, self._region)
        except AttributeError as error:  # This is how the signer fails when it has no credentials.
            raise errors.SaslAuthenticationFailed("no AWS credentials were found") from error
        except (BotoCoreError, ClientError) as error:
            raise errors.SaslAuthenticationFailed(f"AWS gave no credentials: {error}") from error
        return str(token)
