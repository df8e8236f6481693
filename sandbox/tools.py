"""The programs that the sandbox runs, installed from conda-forge on first use."""

import asyncio
import fcntl
import hashlib
import os
import shutil
import sys
from pathlib import Path

import rattler

CHECKOUT = Path(__file__).resolve().parent.parent

_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("PULUMI_RAY_CACHE") or _USER_CACHE / "pulumi-ray").absolute()

_UPSTREAM = CHECKOUT.parent / "shared" / "upstream"
UPSTREAM: Path | None = _UPSTREAM if _UPSTREAM.is_dir() else None


class Unavailable(Exception):
    """The sandbox needs something that this machine lacks."""


def conda_env(name: str, *specs: str) -> Path:
    """Return a prefix that holds the packages, such as `etcd==3.4.16`, installing them once."""
    key = hashlib.sha256(" ".join(sorted(specs)).encode()).hexdigest()[:12]
    prefix = CACHE / f"{name}-{key}"
    complete = prefix / ".complete"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            wanted = ", ".join(specs)
            print(f"Downloading {wanted} into {CACHE} (once)", file=sys.stderr, flush=True)
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                asyncio.run(_install(specs, prefix))
            except Exception as error:  # rattler's errors share no base class
                raise Unavailable(f"cannot install {wanted} from conda-forge: {error}") from error
            complete.touch()
    return prefix


async def _install(specs: tuple[str, ...], prefix: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=CACHE / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, cache_dir=CACHE / "packages", show_progress=sys.stderr.isatty()
    )
