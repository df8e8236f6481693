"""What a new host's disk holds on top of the image: its identity, user data and settings."""

import uuid
from pathlib import Path

from sandbox.hosts.network import ECR, RELAY

# No module that would touch the network or a block device.
_CLOUD_INIT = """\
datasource_list: [NoCloud]
network: {config: disabled}
ssh_genkeytypes: [ed25519]
system_info: {default_user: {name: ubuntu}}
cloud_init_modules: [bootcmd, write-files, set_hostname, users-groups, ssh]
cloud_config_modules: [runcmd]
cloud_final_modules: [write-files-deferred, scripts-per-boot, scripts-user, final-message]
"""
_PROFILE = """\
export PATH=/opt/python/bin:$PATH UV_PYTHON_PREFERENCE=system
export AWS_ENDPOINT_URL=http://{relay[0]}:{relay[1]} AWS_EC2_METADATA_DISABLED=true
export AWS_ACCESS_KEY_ID={instance} AWS_SECRET_ACCESS_KEY=sandbox
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
export RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES=200000000
"""
# They would manage the machine's kernel or disks, or undo the host's network and firewall.
_MASKED = (
    "console-getty.service",
    "e2scrub_reap.service",
    "networking.service",
    "nftables.service",
    "proc-sys-fs-binfmt_misc.automount",
    "systemd-binfmt.service",
    "systemd-journald-audit.socket",
    "systemd-sysctl.service",
    "timers.target",
)


def write_disk(root: Path, instance: str, address: str, user_data: bytes) -> None:
    name = f"ip-{address.replace('.', '-')}"
    seed = "var/lib/cloud/seed/nocloud"
    files = {
        "etc/cloud/cloud.cfg.d/99-sandbox.cfg": _CLOUD_INIT,
        "etc/hostname": f"{name}\n",
        "etc/hosts": f"127.0.0.1 localhost\n{address} {name}\n{RELAY[0]} {ECR}\n",
        "etc/machine-id": f"{uuid.uuid4().hex}\n",
        "etc/pip.conf": "[global]\nno-index = true\nfind-links = /opt/wheels\n",
        "etc/profile.d/sandbox.sh": _PROFILE.format(relay=RELAY, instance=instance),
        "etc/resolv.conf": "",
        "etc/uv/uv.toml": 'offline = true\nno-index = true\nfind-links = ["/opt/wheels"]\n',
        f"{seed}/meta-data": f"instance-id: {instance}\nlocal-hostname: {name}\n",
    }
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    (root / seed / "user-data").write_bytes(user_data)
    units = root / "etc/systemd/system"
    units.mkdir(parents=True)
    for unit in _MASKED:
        (units / unit).symlink_to("/dev/null")
