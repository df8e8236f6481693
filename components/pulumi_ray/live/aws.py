"""Turns each failure of botocore into a one-line error with a fix."""

from collections.abc import Iterator
from contextlib import contextmanager

from botocore import exceptions
from botocore.config import Config

from pulumi_ray.core.errors import CommandError
from pulumi_ray.live.programs import LOG_IN

CLIENT_CONFIG = Config(connect_timeout=5, retries={"mode": "standard"})
_BAD_CREDENTIALS = (
    *("ExpiredToken", "ExpiredTokenException", "RequestExpired", "AuthFailure", "InvalidToken"),
    *("InvalidClientTokenId", "InvalidAccessKeyId", "UnrecognizedClientException"),
)


@contextmanager
def explain_aws_errors() -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        fix = "Check that you are in the stack's account, with the rights in docs/permissions.md."
        is_login = error.response["Error"].get("Code") in _BAD_CREDENTIALS
        raise CommandError(error, LOG_IN if is_login else fix) from None
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        raise CommandError(error, "Check this machine's network.") from None
    except exceptions.BotoCoreError as error:
        raise CommandError(error, LOG_IN) from None
