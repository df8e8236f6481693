"""Ray's token. It is generated here, so that no node may write it and no state holds it."""

import contextlib
import secrets
from typing import Any

import boto3

from .polling import once_allowed


def generate_if_missing(parameter: str, context: Any) -> None:
    ssm = boto3.client("ssm")

    def put() -> None:
        with contextlib.suppress(ssm.exceptions.ParameterAlreadyExists):
            ssm.put_parameter(Name=parameter, Value=secrets.token_hex(32), Type="SecureString")

    once_allowed(context, put)


def delete(parameter: str) -> None:
    ssm = boto3.client("ssm")
    with contextlib.suppress(ssm.exceptions.ParameterNotFound):
        ssm.delete_parameter(Name=parameter)
