"""Runs programs as root, and installs those that the image lacks."""

import os
import shutil
import subprocess

from .basics import Failure


def sudo(*argv: str, stdin: bytes = b"") -> None:
    if status := subprocess.run(["sudo", "-E", *argv], input=stdin).returncode:
        raise Failure(f"{argv[0]} failed with exit status {status}.")


def require(program: str, package: str) -> None:
    if shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])):
        return
    if not shutil.which("apt-get"):
        raise Failure(f"This AMI has no {program}, and no apt to install it. Use one that has it.")
    os.environ["DEBIAN_FRONTEND"] = "noninteractive"
    # It fails while the system's own first update holds the lock. Setup is then tried again.
    sudo("apt-get", "-q", "update")
    sudo("apt-get", "-qy", "-o", "DPkg::Lock::Timeout=300", "install", package)
