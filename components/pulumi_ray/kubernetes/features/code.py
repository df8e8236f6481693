"""Takes a workload's `files` and `working_dir` to its pods.

Every pod mounts one ConfigMap of archives. An init container unpacks `files`, and Ray itself opens
`working_dir` on each node.
"""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from pulumi_ray import remote
from pulumi_ray.core.data import Json, dig, drop_empty
from pulumi_ray.core.packing import Entry, zipped
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.kubernetes import labels
from pulumi_ray.settings.files import Source, files_problems, hashes
from pulumi_ray.upstream.images import HOME
from pulumi_ray.upstream.kinds import KINDS

if TYPE_CHECKING:  # the workload's settings import this module's
    from pulumi_ray.kubernetes.platform import Platform
    from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec

MAX_BYTES = 2**20  # of a ConfigMap
# The keys of the ConfigMap, and where it is mounted.
_FILES, _WORKING_DIR, _MOUNT_PATH = "files.zip", "working_dir.zip", "/pulumi-ray"
WORKING_DIR_URI = f"file://{_MOUNT_PATH}/{_WORKING_DIR}"

_ARCHIVES = {"name": "pulumi-ray-code", "mountPath": _MOUNT_PATH, "readOnly": True}
_UNPACKED = {"name": "pulumi-ray-files", "mountPath": "/pulumi-ray-files"}
_SIZE = {"cpu": "100m", "memory": "64Mi"}
_NEEDED_BY_RAY = (HOME, f"{HOME}/anaconda3", "/home", "/bin", "/etc", "/lib", "/usr")
_KERNEL_FOLDERS = ("/dev/", "/proc/", "/sys/")
_STACK_FILE = re.compile(r"(.*/)?Pulumi\.[^/]+\.ya?ml")
_USE_OWN_PATH = "Use a path of its own, such as /opt/app."


class Code:
    """The local files that a workload brings."""

    def __init__(self, files: dict[str, Source], working_dir: Source | None) -> None:
        self.files, self.working_dir = files, working_dir
        self.sources = files | ({"working_dir": working_dir} if working_dir else {})

    def __bool__(self) -> bool:
        return bool(self.sources)

    @property
    def hashes(self) -> dict[str, str]:
        """The hash of each file, by its path in a pod or under `working_dir/`."""
        return hashes(self.sources)

    @property
    def digest(self) -> str:
        digests = sorted((target, source.package.digest) for target, source in self.sources.items())
        return hashlib.sha256(json.dumps(digests).encode()).hexdigest()[:10]

    @cached_property
    def archives(self) -> dict[str, bytes]:
        """The ConfigMap's data."""
        archives = {_FILES: zipped(self._entries(*self.files))} if self.files else {}
        if self.working_dir:
            # Ray strips the one folder at the top of a `working_dir`, so the archive has one.
            archives[_WORKING_DIR] = zipped(self._entries("working_dir"))
        return archives

    @property
    def size(self) -> int:
        return sum(map(len, self.archives.values()))

    def setting_path(self, target: str) -> KeyPath:
        return ("files", target) if target in self.files else (target,)

    def _entries(self, *targets: str) -> Iterator[Entry]:
        for target in targets:
            source = self.sources[target]
            for name, content, is_executable in source.package.contents():
                yield source.path_at(target, name).lstrip("/"), content, is_executable


def config_maps(name: str, spec: WorkloadSpec, platform: Platform) -> list[Json]:
    if not spec.code:
        return []
    data = {key: base64.b64encode(archive).decode() for key, archive in spec.code.archives.items()}
    metadata = labels.metadata(name, spec, _suffix(spec))
    return [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": data}]


def _suffix(spec: WorkloadSpec) -> str:
    """With the digest, new code is an edit to the pods, and a running cluster keeps the old."""
    return f"-code-{spec.code.digest}"


def mounted_config_maps(user: Json, workload: Json) -> Iterator[str]:
    """Yields the names of a workload's ConfigMaps that `user`, an object of KubeRay's, mounts."""
    head = dig(user, *KINDS[user["kind"]].cluster_path, "headGroupSpec", "template")
    label = ("metadata", "labels", labels.WORKLOAD)
    if dig(head, *label) == dig(workload, *label):
        for volume in dig(head, "spec", "volumes") or []:
            if volume["name"] == _ARCHIVES["name"]:
                yield volume["configMap"]["name"]


def pod_additions(
    name: str, spec: WorkloadSpec, container: str, image: object, privileges: Json
) -> Json:
    """Returns what to merge over a pod template, so that its `container` has the code."""
    volumes: list[Json] = [{"name": _ARCHIVES["name"], "configMap": {"name": name + _suffix(spec)}}]
    mounts: list[Json] = [_ARCHIVES] if spec.code.working_dir else []
    unpackers = []
    if spec.files:
        volumes.append({"name": _UNPACKED["name"], "emptyDir": {}})
        mounts += (
            {"name": _UNPACKED["name"], "mountPath": target, "subPath": target.lstrip("/")}
            for target in sorted(spec.files)
        )
        arguments = [f"{_MOUNT_PATH}/{_FILES}", _UNPACKED["mountPath"]]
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
    """Returns Serve's config, with `working_dir` for each application that names none."""

    def with_default(application: object) -> object:
        if not isinstance(application, dict):
            return application
        own = application.get("runtime_env") or {}
        if not isinstance(own, dict):
            return application
        return application | {"runtime_env": {"working_dir": WORKING_DIR_URI} | own}

    if not isinstance(applications := serve_config.get("applications"), list):
        return serve_config
    return serve_config | {
        "applications": [with_default(application) for application in applications]
    }


def problems(spec: WorkloadSpec, platform: Platform) -> Iterator[Problem]:
    code = spec.code
    yield from files_problems(code.files)
    yield from _target_problems(spec)
    yield from _hides_image(code)
    if code.working_dir:
        yield from code.working_dir.problems("working_dir")
        if code.working_dir.package.is_file:
            message = f"{code.working_dir.shown} is a file."
            yield error(("working_dir",), message, "Name the folder that it is in.")
        yield from _runtime_env_conflicts(spec)
    yield from _includes_stack_file(code)
    yield from _too_large(code)


def _target_problems(spec: WorkloadSpec) -> Iterator[Problem]:
    for target in spec.files:
        if f"{target}/".startswith(f"{_MOUNT_PATH}/"):
            message = f"{target} is where the archives are mounted."
            yield error(("files", target), message, _USE_OWN_PATH)
        elif f"{target}/".startswith(_KERNEL_FOLDERS):
            message = f"{target} is among the kernel's own files."
            yield error(("files", target), message, _USE_OWN_PATH)
    for group in (spec.head, *spec.workers.values()):
        for name, volume in group.volumes.items():
            if (target := volume.mount_path.rstrip("/")) in spec.files:
                message = f"{target} is where the volume {name} is mounted."
                yield error(("files", target), message, "Move one of the two.")


def _runtime_env_conflicts(spec: WorkloadSpec) -> Iterator[Problem]:
    """Reports the settings of a job or a service that contradict its `working_dir`."""
    settings = dict(spec)
    paths: list[KeyPath]  # of the runtime environments that get the folder
    if spec.kind.serves:
        applications = dig(settings, "serve_config", "applications")
        if not isinstance(applications, list):
            return
        field = "serveConfigV2"
        paths = [
            ("serve_config", "applications", i, "runtime_env") for i in range(len(applications))
        ]
    else:
        field, paths = "runtimeEnvYAML", [("runtime_env",)]
        if dig(settings, "runtime_env", "working_dir") is not None:
            message = "working_dir is set in runtime_env too, and a job has only one."
            yield error(("working_dir",), message, "Keep one of the two.")
    for path in paths:
        if dig(settings, *path, "excludes") and not dig(settings, *path, "working_dir"):
            message = "excludes keeps nothing out of working_dir, which is packed before Ray runs."
            yield error((*path, "excludes"), message, "Name those files in a .rayignore.")
    if dig(spec.manifest, *spec.kind.body_path, field):
        yield error(
            ("manifest", *spec.kind.body_path, field),
            "This override replaces the text that names working_dir, so the code would be missing.",
            "Use runtime_env or serve_config instead.",
        )


@rule("files-hide-image")
def _hides_image(code: Code) -> Iterator[Problem]:
    """No path in `files` hides a folder that Ray's image needs."""
    for target in code.files:
        if target in _NEEDED_BY_RAY:
            message = f"{target} hides all that the image has there, which Ray's own image needs."
            yield warning(("files", target), message, _USE_OWN_PATH)


@rule("code-has-stack-file")
def _includes_stack_file(code: Code) -> Iterator[Problem]:
    """`files` and `working_dir` hold no stack file, whose every edit would count as new code."""
    for target, source in code.sources.items():
        if name := next(filter(_STACK_FILE.fullmatch, source.package.files), None):
            message = f"The folder holds {name}, so any edit to that stack counts as new code."
            yield warning(
                code.setting_path(target), message, "Name a folder that has only the code."
            )


@rule("code-too-large", mandatory=True)
def _too_large(code: Code) -> Iterator[Problem]:
    """`files` and `working_dir` together fit in the 1 MiB of a ConfigMap."""
    if code.size <= MAX_BYTES:
        return
    target = max(code.sources, key=lambda key: len(code.sources[key].package.archive))
    name, content, _ = max(code.sources[target].package.contents(), key=lambda entry: len(entry[1]))
    yield error(
        code.setting_path(target),
        f"This brings the workload's code to {-(-code.size // 1024)} KiB, and the ConfigMap that "
        f"carries it holds {MAX_BYTES // 1024} KiB. Its largest file is {name}, with "
        f"{len(content) // 1024} KiB.",
        "Name what is not needed in a .rayignore. Or put the code in the image, on one of "
        "`volumes`, or in a .zip at an https, s3 or gs address in runtime_env.working_dir.",
    )
