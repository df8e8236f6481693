"""The local files that a workload brings. They travel in one ConfigMap."""

import hashlib
import json
import re
from collections.abc import Iterator
from functools import cached_property

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.packing import Entry, zipped
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.settings.files import Source, files_problems, hashes
from pulumi_ray.upstream.images import HOME

MOST_BYTES = 2**20  # of a ConfigMap
# The keys of the ConfigMap, and where it is mounted.
FILES, WORKING_DIR = "files.zip", "working_dir.zip"
MOUNT_PATH = "/pulumi-ray"
_NEEDED_BY_RAY = (HOME, f"{HOME}/anaconda3", "/home", "/bin", "/etc", "/lib", "/usr")
_OF_THE_KERNEL = ("/dev/", "/proc/", "/sys/")
_STACK_FILE = re.compile(r"(.*/)?Pulumi\.[^/]+\.ya?ml")


class Code:
    def __init__(self, files: dict[str, Source], working_dir: Source | None) -> None:
        self.files, self.working_dir = files, working_dir

    def __bool__(self) -> bool:
        return bool(self.files or self.working_dir)

    @property
    def hashes(self) -> dict[str, str]:
        """Of each file, by its path in a pod or under `working_dir/`."""
        return hashes(self._sources)

    @property
    def digest(self) -> str:
        parts = sorted((place, source.package.digest) for place, source in self._sources.items())
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:10]

    @cached_property
    def archives(self) -> dict[str, bytes]:
        """By key. Ray strips the one folder at the top of a `working_dir`, so that has one."""
        places = {FILES: [*self.files], WORKING_DIR: ["working_dir"] * bool(self.working_dir)}
        return {key: zipped(self._entries(each)) for key, each in places.items() if each}

    @property
    def size(self) -> int:
        return sum(map(len, self.archives.values()))

    def problems(self) -> Iterator[Problem]:
        yield from files_problems(self.files)
        if self.working_dir:
            yield from self.working_dir.problems("working_dir")
            if self.working_dir.package.is_file:
                message = f"{self.working_dir.shown} is a file."
                yield Problem(("working_dir",), message, "Name the folder that it is in.")
        for place in self.files:
            fix = "Use a place of its own, such as /opt/app."
            if f"{place}/".startswith(f"{MOUNT_PATH}/"):
                yield Problem(("files", place), "is where the archives are mounted.", fix)
            elif f"{place}/".startswith(_OF_THE_KERNEL):
                yield Problem(("files", place), "is among the kernel's own files.", fix)
            elif place in _NEEDED_BY_RAY:
                message = "hides all that the image has there, which Ray's own image needs."
                yield Problem(("files", place), message, fix, severity="warning")
        for place, source in self._sources.items():
            if name := next(filter(_STACK_FILE.fullmatch, source.package.files), None):
                message = f"holds {name}, so any edit to that stack is new code for this workload."
                fix = "Name a folder that has only the code."
                yield Problem(self._setting(place), message, fix, severity="warning")
        if self.size > MOST_BYTES:
            yield self._too_large()

    @property
    def _sources(self) -> dict[str, Source]:
        return self.files | ({"working_dir": self.working_dir} if self.working_dir else {})

    def _setting(self, place: str) -> KeyPath:
        return ("files", place) if place in self.files else (place,)

    def _entries(self, places: list[str]) -> Iterator[Entry]:
        for place in places:
            source = self._sources[place]
            for name, content, is_executable in source.package.contents():
                yield source.path_at(place, name).lstrip("/"), content, is_executable

    def _too_large(self) -> Problem:
        place, source = max(self._sources.items(), key=lambda each: len(each[1].package.archive))
        name, content, _ = max(source.package.contents(), key=lambda entry: len(entry[1]))
        return Problem(
            self._setting(place),
            f"brings the workload's code to {-(-self.size // 1024)} KiB, and the ConfigMap that "
            f"carries it holds {MOST_BYTES // 1024} KiB. Its largest file is {name}, with "
            f"{len(content) // 1024} KiB.",
            "Name what is not needed in a .rayignore. Or put the code in the image, on one of "
            "`volumes`, or in a .zip at an https, s3 or gs address in runtime_env.working_dir.",
        )


def excludes_problems(runtime_env: object, *path: str | int) -> Iterator[Problem]:
    """For a runtime environment that gets the workload's `working_dir`."""
    if dig(runtime_env, "excludes") and not dig(runtime_env, "working_dir"):
        message = "keeps nothing out of working_dir, which is packed before Ray sees it."
        yield Problem((*path, "runtime_env", "excludes"), message, "Name them in a .rayignore.")


def override_problems(manifest: Json, *path: str | int) -> Iterator[Problem]:
    """`path` leads to the text in a manifest that names the workload's `working_dir`."""
    if dig(manifest, *path):
        message = "replaces the text that names working_dir, so the code would be missing."
        yield Problem(("manifest", *path), message, "Use runtime_env or serve_config instead.")
