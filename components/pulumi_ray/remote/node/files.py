"""Keeps the user's files up to date on a node. It removes only files that it has written."""

import hashlib
import io
import json
import subprocess
import time
import zipfile
from importlib import resources
from pathlib import Path

from botocore.exceptions import ClientError

from ..shared.errors import NodeError
from .container import RayUser
from .settings import Files, Node
from .system import COPIED_ENV, PLACED, aws_client, in_ray_home, load_state, save_state

# The first edit with `files` writes the policy that allows them, which takes a moment to apply.
_RETRIES_UNTIL_ALLOWED, _RETRY_SECONDS = 30, 2


def sync(node: Node, user: RayUser) -> None:
    """Download and write each entry of `files` that has changed, and remove what has gone."""
    old, new, archives = load_state(PLACED), {}, {}
    for target, files in node["files"].items():
        if old.get(target, {}).get("sha256") == files["sha256"]:
            new[target] = old[target]
            continue
        archives[target] = archive = _download(node, files["key"])
        # An update that is in progress may have uploaded a newer archive than `files` names.
        sha256 = hashlib.sha256(archive).hexdigest()
        new[target] = {"sha256": sha256, "paths": _destinations(archive, target, files)}
    kept = {path for record in new.values() for path in record["paths"].values()}
    stale = {
        path: target
        for target, record in old.items()
        for path in record["paths"].values()
        if path not in kept
    }
    if stale:
        _run_file_writer(user, _zip({}), remove=stale)
    for target, archive in sorted(archives.items()):
        _run_file_writer(user, archive, write=new[target]["paths"])
    save_state(PLACED, new)


def copy_env(user: RayUser) -> None:
    """Copy `env` to the container only if it has changed, since setup may add to the copy."""
    file = in_ray_home("env")
    if load_state(COPIED_ENV) != (text := file.read_text()):
        copy_to_container(user, file)
        save_state(COPIED_ENV, text)


def copy_to_container(user: RayUser, file: Path) -> None:
    """Copy a file from the home directory on the host to the one in the container."""
    path = Path(user.home, file.relative_to(Path.home()))
    _run_file_writer(user, _zip({"file": file.read_bytes()}), write={"file": str(path)})


def _download(node: Node, key: str) -> bytes:
    s3, retries = aws_client("s3", node["region"]), 0
    while True:
        try:
            return bytes(s3.get_object(Bucket=node["bucket"], Key=key)["Body"].read())
        except ClientError as error:
            retries += 1
            if (
                error.response["Error"]["Code"] != "AccessDenied"
                or retries > _RETRIES_UNTIL_ALLOWED
            ):
                raise
        time.sleep(_RETRY_SECONDS)


def _destinations(archive: bytes, target: str, files: Files) -> dict[str, str]:
    names = zipfile.ZipFile(io.BytesIO(archive)).namelist()
    return {name: target if files["is_file"] else f"{target}/{name}" for name in names}


def _zip(files: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def _run_file_writer(user: RayUser, archive: bytes, **changes: dict[str, str]) -> None:
    request = {"owner": [user.uid, user.gid], "remove": {}, "write": {}} | changes
    script = resources.files(__package__).joinpath("file_writer.py").read_text()
    stdin = b"\n".join([json.dumps(request).encode(), archive])
    if subprocess.run([*user.root_python, "-I", "-c", script], input=stdin).returncode:
        raise NodeError("The files cannot be written on this node. The cause is above.")
