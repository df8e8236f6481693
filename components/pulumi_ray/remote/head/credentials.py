"""The head's SSH key, and Ray's token."""

import contextlib
import secrets

from .commands import run
from .host import Host, write_privately
from .metadata import Token


def make_ssh_key(host: Host) -> None:
    if not (host.ray_home / "ssh_key.pub").exists():
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", str(host.ray_home / "ssh_key"))


def fetch_token(host: Host, token: Token) -> None:
    ssm, name = host.client("ssm"), token["parameter"]
    if token["create"]:
        with contextlib.suppress(ssm.exceptions.ParameterAlreadyExists):
            ssm.put_parameter(Name=name, Value=secrets.token_hex(32), Type="SecureString")
    value = ssm.get_parameter(Name=name, WithDecryption=True)["Parameter"]["Value"]
    write_privately(host.ray_home / "auth_token", value.encode())
