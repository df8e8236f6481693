"""Keeps the user's files in their places. It removes only what it has put there itself."""

import hashlib
import io
import json
import subprocess
import zipfile
from importlib import resources
from pathlib import Path

from .basics import COPIED_ENV, PLACED, Failure, client, in_ray_home, save, saved
from .runtime import Runtime
from .settings import Files, Node


def place(node: Node, runtime: Runtime) -> None:
    old, new, archives = saved(PLACED), {}, {}
    for where, files in node["files"].items():
        if old.get(where, {}).get("sha256") == files["sha256"]:
            new[where] = old[where]
            continue
        found = client("s3", node["region"]).get_object(Bucket=node["bucket"], Key=files["key"])
        archives[where] = archive = found["Body"].read()
        # An update that is under way may have put a newer one there.
        sha256 = hashlib.sha256(archive).hexdigest()
        new[where] = {"sha256": sha256, "paths": _paths(archive, where, files)}
    kept = {path for each in new.values() for path in each["paths"].values()}
    gone = {
        path: where
        for where, each in old.items()
        for path in each["paths"].values()
        if path not in kept
    }
    if gone:
        _order(runtime, _zipped({}), remove=gone)
    for where, archive in sorted(archives.items()):
        _order(runtime, archive, write=new[where]["paths"])
    save(PLACED, new)


def copy_env(runtime: Runtime) -> None:
    """Only when it is new, since a setup command may add to the container's."""
    file = in_ray_home("env")
    if saved(COPIED_ENV) != (text := file.read_text()):
        copy_home(runtime, file)
        save(COPIED_ENV, text)


def copy_home(runtime: Runtime, file: Path) -> None:
    """From the home directory on the host to that in the container."""
    path = Path(runtime.home, file.relative_to(Path.home()))
    _order(runtime, _zipped({"file": file.read_bytes()}), write={"file": str(path)})


def _paths(archive: bytes, where: str, files: Files) -> dict[str, str]:
    names = zipfile.ZipFile(io.BytesIO(archive)).namelist()
    return {name: where if files["is_file"] else f"{where}/{name}" for name in names}


def _zipped(files: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def _order(runtime: Runtime, archive: bytes, **work: dict[str, str]) -> None:
    order = {"owner": [runtime.user, runtime.group], "remove": {}, "write": {}} | work
    script = resources.files(__package__).joinpath("placing.py").read_text()
    given = b"\n".join([json.dumps(order).encode(), archive])
    if subprocess.run([*runtime.as_root, "-I", "-c", script], input=given).returncode:
        raise Failure("Cannot put the files in their place.")
