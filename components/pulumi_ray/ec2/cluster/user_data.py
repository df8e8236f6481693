"""The head's user data: a cloud-config in which every file is data, so nothing expands it.

It is plain text. Compressed, it would be unreadable in a preview and would differ between builds of
zlib.
"""

import hashlib
import re
from collections.abc import Mapping

from pulumi_ray import remote
from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import accepts_placeholders
from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.ec2.cluster import commands
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.remote.head.metadata import metadata_of
from pulumi_ray.remote.shared.bucket import CLUSTER_YAML
from pulumi_ray.upstream.aws import MOST_USER_DATA_BYTES

_UNITS = ("ray-head.service", "ray-node.service", "ray-autoscaler.service")
# What the installer needs before the agent can read the cluster YAML.
_INSTALLER_VARIABLE = re.compile(r"(PIP|UV)_\w+|(?i:(https?|no|all)_proxy)")


@accepts_placeholders
def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def user_data(spec: Ec2ClusterSpec, deployed: Deployed, config: Json, cluster_yaml: str) -> str:
    boot = {
        "BOOT_BUCKET": deployed.cluster_name,
        "BOOT_REGION": deployed.region,
        "BOOT_ADDRESS": deployed.head_address,
        "BOOT_SETTINGS": metadata_of(config)["boot_settings"],
        "BOOT_CLUSTER_YAML_SHA256": sha256(cluster_yaml),
        "BOOT_PYTHON_VERSION": spec.python_version,
        "BOOT_RAY_VERSION": spec.ray_version,
        **{
            name: value
            for name, value in spec.head.env.items()
            if _INSTALLER_VARIABLE.fullmatch(name)
        },
    }
    return _cloud_config(spec.ssh_user, boot, cluster_yaml)


@accepts_placeholders
def _cloud_config(user: str, boot: Mapping[str, str], cluster_yaml: str) -> str:
    def with_files(files: Mapping[str, str]) -> str:
        return "#cloud-config\n" + to_yaml(
            {
                "user": {"name": user},
                "write_files": [{"path": path, "content": text} for path, text in files.items()],
                "runcmd": [
                    ["chown", "-R", user, "/etc/ray"],
                    ["systemctl", "enable", "--now", "--no-block", _UNITS[0]],
                ],
            }
        )

    files = {
        "/etc/ray/boot.env": commands.exports(commands.with_no_proxy(boot)),
        **{
            f"/etc/ray/{name}": remote.read_source(f"head/{name}")
            for name in ("boot.sh", "install.sh")
        },
        **{f"/etc/systemd/system/{name}": remote.read_source(f"head/{name}") for name in _UNITS},
        # A drop-in for every unit whose name starts with "ray-".
        "/etc/systemd/system/ray-.service.d/user.conf": f"[Service]\nUser={user}\n",
    }
    with_yaml = with_files({f"/etc/ray/{CLUSTER_YAML}": cluster_yaml, **files})
    # Without the YAML, boot.env still says where it is and what its checksum must be.
    return with_yaml if len(with_yaml.encode()) <= MOST_USER_DATA_BYTES else with_files(files)
