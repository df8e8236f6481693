"""The machine image: Debian and a Python with Ray, as layers of an overlay."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sandbox.processes import kill_with_parent
from sandbox.tools import cached, conda_install, debian_files

_PACKAGES = ["systemd-sysv", "dbus", "cloud-init", "openssh-server", "sudo", "rsync", "nftables"]
_PACKAGES += ["python3-cffi-backend"]  # needed under a virtual name, which debootstrap ignores
_PYTHON = "python=3.12"
_INSTALLED = ("ray[default]==2.61.0", "boto3")
_WHEELS = ("ray[default]==2.51.1", "boto3", "uv==0.13.15", "pip")


def layers() -> list[Path]:
    """Return the image's layers, topmost first, downloading them on first use."""
    with ThreadPoolExecutor() as pool:
        python = pool.submit(cached, "host-python", (_PYTHON, *_INSTALLED, *_WHEELS), _python)
        base = pool.submit(debian)
        return [python.result(), base.result()]


def debian() -> Path:
    return cached("host-debian", tuple(_PACKAGES), _debian)


def install_python(root: Path, *requirements: str) -> None:
    """Put Python with these packages at /opt/python of a root file system."""
    prefix = root / "opt/python"
    conda_install(prefix, _PYTHON, "pip")
    _run(prefix / "bin/python3", "-I", "-m", "pip", "install", *requirements)
    for script in (prefix / "bin").iterdir():
        if script.is_file() and (content := script.read_bytes()).startswith(b"#!"):
            script.write_bytes(content.replace(bytes(prefix), b"/opt/python"))


def _run(*argv: str | Path, env: dict[str, str] | None = None) -> None:
    done = subprocess.run(kill_with_parent(argv), env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stdout[-1000:] + done.stderr[-2000:])  # debootstrap uses stdout


def _debian(root: Path) -> None:
    tool = debian_files("debootstrap")
    env = os.environ | {"DEBOOTSTRAP_DIR": f"{tool}/usr/share/debootstrap"}
    # It mounts /proc and /sys in the new root, and its packages may start daemons.
    apart = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    options = ["--variant=minbase", f"--include={','.join(_PACKAGES)}"]
    _run(*apart, tool / "usr/sbin/debootstrap", *options, "bookworm", root, env=env)
    shutil.rmtree(root / "var/cache/apt/archives")


def _python(root: Path) -> None:
    install_python(root, *_INSTALLED)
    pip = (root / "opt/python/bin/python3", "-I", "-m", "pip")
    _run(*pip, "download", "--dest", root / "opt/wheels", *_WHEELS)
