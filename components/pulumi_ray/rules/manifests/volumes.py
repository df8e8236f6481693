"""The rule for disks that Ray's user cannot write to."""

from collections.abc import Iterator

from pulumi_ray.core.placeholders import holds_pending
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.manifest import Group, Workload
from pulumi_ray.upstream import images


@rule("volume-not-writable", Workload)
def volume_not_writable(workload: Workload) -> Iterator[Problem]:
    """A new disk belongs to root, so a pod that writes to a claim as another user has an `fsGroup`,
    or an init container that mounts it. A shared file system may need neither."""
    for group in workload.groups:
        context = group.pod.at("securityContext")
        if context.at("fsGroup") or holds_pending(context.value) or _may_be_root(group):
            continue
        prepared = {
            name
            for container in group.pod.at("initContainers").items
            for name in container.at("volumeMounts").by_name
        }
        volumes = group.pod.at("volumes").by_name
        for name, mount in group.container.at("volumeMounts").by_name.items():
            is_writable = _is_writable_claim(volumes.get(name, NOTHING))
            if is_writable and not mount.at("readOnly").is_true and name not in prepared:
                yield warning(
                    mount.path,
                    f"If the volume {name} is a new disk, it belongs to root, and Ray on "
                    f"{group.name} cannot write to it.",
                    "Set securityContext.fsGroup: 100 on the pod, or mount the volume read-only.",
                )


def _may_be_root(group: Group) -> bool:
    path = ("securityContext", "runAsUser")
    if user := group.container.at(*path) or group.pod.at(*path):
        return not user.integer
    is_forbidden = group.pod.at("securityContext", "runAsNonRoot").is_true
    return not (is_forbidden or images.is_ray(group.image.text))


def _is_writable_claim(volume: Located) -> bool:
    claim = volume.at("persistentVolumeClaim")
    return bool(volume.at("ephemeral") or (claim and not claim.at("readOnly").is_true))
