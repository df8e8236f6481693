"""The head's SSH key, and Ray's token."""

from .commands import run
from .host import Host, write_privately
from .metadata import Token


def make_ssh_key(host: Host) -> None:
    if not (host.ray_home / "ssh_key.pub").exists():
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", str(host.ray_home / "ssh_key"))


def fetch_token(host: Host, token: Token) -> None:
    stored = host.client("ssm").get_parameter(Name=token["parameter"], WithDecryption=True)
    write_privately(host.ray_home / "auth_token", stored["Parameter"]["Value"].encode())
