"""The programs that the sandbox runs, installed into a cache on first use."""

import asyncio
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import rattler

NODE_VERSION = "24.16.0"
CHECKOUT = Path(__file__).resolve().parent.parent

_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("PULUMI_RAY_CACHE") or _USER_CACHE / "pulumi-ray").absolute()


class UnavailableError(Exception):
    """The sandbox needs something that this machine lacks."""


def cached(name: str, contents: tuple[str, ...], build: Callable[[Path], None]) -> Path:
    """Return a folder in the cache that holds `contents`, calling `build` only once."""
    key = hashlib.sha256(" ".join(sorted(contents)).encode()).hexdigest()[:12]
    prefix = CACHE / f"{name}-{key}"
    complete = prefix / ".complete"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            words = ", ".join(contents)
            print(f"Downloading {words} into {CACHE} (once)", file=sys.stderr, flush=True)
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                build(prefix)
            except Exception as error:  # rattler's errors share no base class
                detail = getattr(error, "stderr", None) or error
                raise UnavailableError(f"cannot install {words}: {detail}") from error
            complete.touch()
    return prefix


def conda_env(name: str, *specs: str) -> Path:
    """Return a prefix that holds packages from conda-forge, such as `etcd==3.4.16`."""
    return cached(name, specs, lambda prefix: conda_install(prefix, *specs))


def conda_install(prefix: Path, *specs: str) -> None:
    asyncio.run(_install(specs, prefix))


def node() -> Path:
    return conda_env("node", f"nodejs=={NODE_VERSION}") / "bin" / "node"


def npm_packages(name: str, *specs: str) -> Path:
    """Return a folder whose node_modules holds these packages, such as `yaml@2.8.1`."""
    programs = node().parent

    def install(prefix: Path) -> None:
        prefix.mkdir()
        options = ["--prefix", prefix, "--cache", CACHE / "npm", "--ignore-scripts", "--no-audit"]
        argv = [programs / "npm", "install", *options, "--no-update-notifier", *specs]
        path = os.pathsep.join([str(programs), os.environ.get("PATH", os.defpath)])
        env = {**os.environ, "PATH": path}
        subprocess.run(list(map(str, argv)), env=env, check=True, capture_output=True, text=True)

    return cached(name, specs, install)


def debian_files(*packages: str) -> Path:
    """Return a folder that holds the packages' files. Nothing is installed on this machine."""

    def unpack(prefix: Path) -> None:
        (prefix / "lists" / "partial").mkdir(parents=True)
        apt = ["apt-get", "-o", f"Dir::State::Lists={prefix}/lists", "-o", f"Dir::Cache={prefix}"]
        subprocess.run([*apt, "update"], capture_output=True)  # some other source may be down
        subprocess.run([*apt, "download", *packages], cwd=prefix, check=True, capture_output=True)
        for archive in prefix.glob("*.deb"):
            subprocess.run(["dpkg", "-x", archive, prefix], check=True, capture_output=True)

    return cached(packages[0], packages, unpack)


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
