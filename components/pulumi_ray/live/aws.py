"""Turns each failure of botocore into a one-line error with a fix."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from botocore import exceptions
from botocore.config import Config

from pulumi_ray.core.errors import CommandError
from pulumi_ray.live.programs import LOG_IN

CLIENT_CONFIG = Config(connect_timeout=5, retries={"mode": "standard"})
_LONGEST_REASON = 80
_BAD_CREDENTIALS = (
    *("ExpiredToken", "ExpiredTokenException", "RequestExpired", "AuthFailure", "InvalidToken"),
    *("InvalidClientTokenId", "InvalidAccessKeyId", "UnrecognizedClientException"),
)


@contextmanager
def explain_aws_errors() -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        # Without an error document, botocore takes the status as the code, and quotes the page.
        code, text = (error.response["Error"].get(key) or "" for key in ("Code", "Message"))
        if not code[:1].isalpha() and (re.search("[<\n]", text) or len(text) > _LONGEST_REASON):
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            cause = f"The answer to {error.operation_name} was HTTP {status}, and not one of AWS's"
            raise CommandError(cause, "Check this machine's proxy, or try again.") from None
        fix = "Check that you are in the stack's account, with the rights in docs/permissions.md."
        is_login = code in _BAD_CREDENTIALS
        raise CommandError(error, LOG_IN if is_login else fix) from None
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        raise CommandError(error, "Check this machine's network.") from None
    except exceptions.BotoCoreError as error:
        raise CommandError(error, LOG_IN) from None
