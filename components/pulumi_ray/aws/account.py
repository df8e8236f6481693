"""Asks AWS what the provider's functions do not tell, or tell only together with a secret."""

import asyncio
import json
import threading
from typing import Any

import pulumi

from pulumi_ray.aws.invoke import InvokeError, cached
from pulumi_ray.aws.login import roles_in
from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.core.errors import ExternalError
from pulumi_ray.runtime.engine import in_thread, provider_config
from pulumi_ray.runtime.per_run import once_per_run

_SETTINGS = ("profile", "assumeRoles", "accessKey", "secretKey", "token", "endpoints")


class AwsError(ExternalError):
    """A call failed. `code` is AWS's, or empty if the call did not reach it."""

    def __init__(self, message: object, code: str = "") -> None:
        super().__init__(str(message))
        self.code = code


class Account:
    """The account and the region of a provider, logged in to as the provider is."""

    def __init__(self, settings: Json, account_id: str, region: str) -> None:
        self.id, self.region, self._settings = account_id, region, settings
        self._answers: dict[str, asyncio.Future[Json]] = {}
        self._clients: dict[tuple[str, str], Any] = {}
        self._session: Any = None
        self._lock = threading.Lock()  # a session is not safe for threads, though its clients are

    async def call(self, action: str, region: str = "", /, **parameters: Any) -> Json:
        """Sends a call such as `ec2:describe_subnets`, once until `forget` is called."""
        if (key := json.dumps([action, region, parameters])) not in self._answers:
            sent = in_thread(lambda: self.send(action, region or self.region, parameters))
            self._answers[key] = asyncio.ensure_future(sent)
        return await self._answers[key]

    def forget(self) -> None:
        self._answers.clear()

    def send(self, action: str, region: str, parameters: Json) -> Json:
        from botocore.exceptions import BotoCoreError, ClientError  # slow, and seldom needed
        from botocore.parsers import ResponseParserError

        service, operation = action.split(":")
        try:
            with self._lock:
                self._session = self._session or self._log_in()
                if (service, region) not in self._clients:
                    self._clients[service, region] = _client(self._session, service, region)
            return dict(getattr(self._clients[service, region], operation)(**parameters))
        except ClientError as error:
            raise AwsError(error, error.response["Error"].get("Code", "")) from None
        except (BotoCoreError, ResponseParserError) as error:  # the latter for a proxy's page
            raise AwsError(error) from None

    def _log_in(self) -> Any:
        import botocore.session

        settings = self._settings
        if settings["endpoints"]:
            raise AwsError("The provider has endpoints of its own.")
        session = botocore.session.Session(profile=settings["profile"] or None)
        if settings["accessKey"]:
            session.set_credentials(settings["accessKey"], settings["secretKey"], settings["token"])
        for role in roles_in(settings):
            request = drop_empty(
                {"RoleArn": role.get("roleArn"), "ExternalId": role.get("externalId")}
            )
            sts = _client(session, "sts", self.region)
            keys = sts.assume_role(RoleSessionName="pulumi-ray", **request)["Credentials"]
            session = botocore.session.Session()
            session.set_credentials(
                keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"]
            )
        # Everything would be missing from another account.
        actual = _client(session, "sts", self.region).get_caller_identity()["Account"]
        if actual != self.id:
            raise AwsError(f"The provider is in the account {self.id}, and this login in {actual}.")
        return session


def _client(session: Any, service: str, region: str) -> Any:
    from botocore.config import Config

    retries: Any = {"mode": "standard", "total_max_attempts": 2}
    config = Config(connect_timeout=5, read_timeout=15, retries=retries)
    return session.create_client(service, region, config=config)


@once_per_run
def account_of(provider: pulumi.ProviderResource | None) -> asyncio.Future[Account | None]:
    """Returns None while a preview has yet to learn the provider's settings."""

    async def connect() -> Account | None:
        opts = pulumi.ResourceOptions(provider=provider)
        if (settings := await provider_config(provider, "aws", _SETTINGS)) is None:
            return None
        try:
            caller, region = await asyncio.gather(
                cached("index/getCallerIdentity", {}, opts), cached("index/getRegion", {}, opts)
            )
        except InvokeError as error:
            raise AwsError(error) from None
        account_id, name = caller.get("accountId"), region.get("region")
        return Account(settings, account_id, name) if account_id and name else None

    return asyncio.ensure_future(connect())
