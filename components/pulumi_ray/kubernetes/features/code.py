"""How a workload's `files` and `working_dir` reach its pods.

Every pod mounts one ConfigMap of archives. An init container unpacks `files`, and Ray itself opens
`working_dir` on each node.
"""

import base64
from collections.abc import Iterator

from pulumi_ray import remote
from pulumi_ray.core.data import Json, dig, drop_empty
from pulumi_ray.kubernetes import labels
from pulumi_ray.kubernetes.features.code_settings import FILES, MOUNT_PATH, WORKING_DIR
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from pulumi_ray.upstream.kinds import KINDS

WORKING_DIR_URI = f"file://{MOUNT_PATH}/{WORKING_DIR}"

_ARCHIVES = {"name": "pulumi-ray-code", "mountPath": MOUNT_PATH, "readOnly": True}
_UNPACKED = {"name": "pulumi-ray-files", "mountPath": "/pulumi-ray-files"}
_SIZE = {"cpu": "100m", "memory": "64Mi"}


def config_maps(name: str, spec: WorkloadSpec) -> list[Json]:
    if not spec.code:
        return []
    data = {key: base64.b64encode(each).decode() for key, each in spec.code.archives.items()}
    metadata = labels.metadata(name, spec, _suffix(spec))
    return [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": data}]


def _suffix(spec: WorkloadSpec) -> str:
    """With the digest, new code is an edit to the pods, and a running cluster keeps the old."""
    return f"-code-{spec.code.digest}"


def mounted(user: Json, workload: Json) -> Iterator[str]:
    """The names of a workload's ConfigMaps that `user`, an object of KubeRay's, mounts."""
    head = dig(user, *KINDS[user["kind"]].cluster_path, "headGroupSpec", "template")
    label = ("metadata", "labels", labels.WORKLOAD)
    if dig(head, *label) == dig(workload, *label):
        for volume in dig(head, "spec", "volumes") or []:
            if volume["name"] == _ARCHIVES["name"]:
                yield volume["configMap"]["name"]


def pod_additions(
    name: str, spec: WorkloadSpec, container: str, image: object, privileges: Json
) -> Json:
    """What to merge over the template of a pod, for its `container` to have the code."""
    volumes: list[Json] = [{"name": _ARCHIVES["name"], "configMap": {"name": name + _suffix(spec)}}]
    mounts: list[Json] = [_ARCHIVES] if spec.code.working_dir else []
    unpackers = []
    if spec.files:
        volumes.append({"name": _UNPACKED["name"], "emptyDir": {}})
        mounts += (
            {"name": _UNPACKED["name"], "mountPath": place, "subPath": place.lstrip("/")}
            for place in sorted(spec.files)
        )
        arguments = [f"{MOUNT_PATH}/{FILES}", _UNPACKED["mountPath"]]
        unpacker = {
            "name": "unpack-files",
            "image": image,
            "command": ["python", "-c", remote.read_source("unpacker.py"), *arguments],
            "resources": {"requests": _SIZE, "limits": _SIZE},
            "volumeMounts": [_ARCHIVES, _UNPACKED],
        }
        unpackers.append(unpacker | privileges)
    containers = [{"name": container, "volumeMounts": mounts}]
    pod = {"initContainers": unpackers, "containers": containers, "volumes": volumes}
    return {"spec": drop_empty(pod)}


def with_working_dir(serve_config: Json) -> Json:
    """Serve's config, with the folder for each application that names none of its own."""

    def completed(application: object) -> object:
        if not isinstance(application, dict):
            return application
        own = application.get("runtime_env") or {}
        if not isinstance(own, dict):
            return application
        return application | {"runtime_env": {"working_dir": WORKING_DIR_URI} | own}

    if not isinstance(applications := serve_config.get("applications"), list):
        return serve_config
    return serve_config | {"applications": [completed(each) for each in applications]}
