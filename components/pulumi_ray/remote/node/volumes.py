"""Mounts EFS file systems."""

import os
import socket

from ..shared.errors import NodeError
from .settings import NFS_PORT, Volume
from .system import install_if_missing, sudo

# What AWS recommends for EFS.
_OPTIONS = "nfsvers=4.1,rsize=1048576,wsize=1048576,hard,timeo=600,retrans=2,noresvport"


def mount(volume: Volume, region: str) -> None:
    path = volume["mount_path"]
    if os.path.ismount(path):
        return
    host = f"{volume['efs']}.efs.{region}.amazonaws.com{'.cn' if region.startswith('cn-') else ''}"
    _check_reachable(volume["efs"], host)
    install_if_missing("mount.nfs4", "nfs-common")
    sudo("mkdir", "-p", path)
    access = "ro" if volume["read_only"] else "rw"
    sudo("mount", "-t", "nfs4", "-o", f"{_OPTIONS},{access}", f"{host}:/", path)


def _check_reachable(efs: str, host: str) -> None:
    """Fail early with the cause. `mount` would wait for minutes, and then not say why."""
    try:
        socket.create_connection((host, NFS_PORT), timeout=15).close()
    except socket.gaierror:
        raise NodeError(
            f"{host} has no address. Give {efs} a mount target in this node's VPC and zone, "
            "and turn on the VPC's DNS host names."
        ) from None
    except OSError:
        raise NodeError(
            f"{efs} does not answer. The security group of its mount targets must allow TCP "
            f"{NFS_PORT} from the outputs head_security_group_id and worker_security_group_id."
        ) from None
