"""Passes a login on to the AWS CLI, and turns botocore's failures into one-line errors."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from botocore import exceptions
from botocore.config import Config

from pulumi_ray.core.data import drop_empty
from pulumi_ray.core.errors import CommandError
from pulumi_ray.live.programs import LOG_IN

CLIENT_CONFIG = Config(connect_timeout=5, retries={"mode": "standard"})
_LONGEST_REASON = 80
_BAD_CREDENTIALS = (
    *("ExpiredToken", "ExpiredTokenException", "RequestExpired", "AuthFailure", "InvalidToken"),
    *("InvalidClientTokenId", "InvalidAccessKeyId", "UnrecognizedClientException"),
)
_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
# botocore's names for the logins whose keys any program can renew with no terminal.
_RENEWABLE = ("sso", "assume-role", "assume-role-with-web-identity", "iam-role", "container-role")


def login_environment(session: Any) -> dict[str, str]:
    """Return the variables with which the AWS CLI and its plugin act as this session does.

    The plugin needs valid keys to resume a session hours later, so it logs in itself if it can.
    """
    credentials = session.get_credentials()
    # Such a role takes a code from a terminal, or the very keys that would be removed.
    needs_us = any(
        "mfa_serial" in entry or entry.get("credential_source", "").lower() == "environment"
        for entry in session.full_config["profiles"].values()
    )
    if credentials.method in _RENEWABLE and not needs_us:
        keyless = {name: value for name, value in os.environ.items() if name not in _KEYS}
        profile = dict.fromkeys(("AWS_PROFILE", "AWS_DEFAULT_PROFILE"), session.profile)
        return drop_empty(keyless | profile)
    keys = credentials.get_frozen_credentials()
    values = (keys.access_key, keys.secret_key, keys.token)
    return drop_empty({**os.environ, **dict(zip(_KEYS, values, strict=True))})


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
