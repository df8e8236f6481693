"""A view of a cluster launcher's YAML."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from pulumi_ray.documents import shell
from pulumi_ray.documents.part import NOTHING, Part
from pulumi_ray.documents.ray_start import Start, flags_in, hides_flags
from pulumi_ray.documents.shell import Word
from pulumi_ray.upstream import images

HEAD_START, WORKER_START = "head_start_ray_commands", "worker_start_ray_commands"
# What Ray fills in from its example cluster.
DEFAULT_MAX_WORKERS = 2
_DEFAULT_HEAD = {"aws": "ray.head.default", "azure": "ray.head.default", "gcp": "ray_head_default"}
_RAY_PIN = re.compile(r"(?<![\w-])ray(?:\[[\w, -]*\])?==(2\.\d{1,4}\.\d{1,4})", re.ASCII)


def is_launcher(document: object) -> bool:
    keys = {"cluster_name", "provider", "available_node_types", HEAD_START}
    return isinstance(document, dict) and len(keys & document.keys()) > 1


def simple_commands(script: str) -> Iterator[list[Word]]:
    """Also those inside `bash -c`. What follows an open quote, as in a here-document, is lost."""
    with suppress(shell.Unbalanced):
        for words in shell.commands(script):
            if len(words) > 2 and re.fullmatch("-[a-z]*c", words[-2].raw):
                yield from simple_commands(words[-1].text)
            else:
                yield words


def ray_start_arguments(words: list[Word]) -> list[Word] | None:
    for index, word in enumerate(words[:-1]):
        if word.raw.rpartition("/")[2] == "ray" and words[index + 1].raw == "start":
            return words[index + 2 :] if words[0].raw != "echo" else None
    return None


@dataclass(frozen=True)
class Launcher:
    root: Part

    @property
    def on_aws(self) -> bool:
        return self.root.at("provider", "type").text == "aws"

    @property
    def boots_itself(self) -> bool:
        """Whether this is the YAML of an Ec2RayCluster, which `ray up` never sees."""
        return bool(self.root.at("metadata", "boot_settings"))

    @cached_property
    def node_types(self) -> dict[str, Part]:
        return self.root.at("available_node_types").entries

    @property
    def head(self) -> Part:
        default = _DEFAULT_HEAD.get(self.root.at("provider", "type").text, "")
        return self.root.at("available_node_types", self.root.at("head_node_type").text or default)

    @cached_property
    def workers(self) -> dict[str, Part]:
        return {name: each for name, each in self.node_types.items() if each.path != self.head.path}

    @property
    def max_workers(self) -> int:
        return self.root.at("max_workers").number(DEFAULT_MAX_WORKERS)

    @cached_property
    def images(self) -> dict[str, Part]:
        """The Docker image of the head, and then of the workers."""
        docker = self.root.at("docker")

        def image(node: Part, key: str) -> Part:
            own = node.at("docker", key) or node.at("docker", "image")
            return own or docker.at(key) or docker.at("image")

        workers = self.workers or {"workers": NOTHING}
        return {"the head": image(self.head, "head_image")} | {
            f"the node type {name}": image(each, "worker_image") for name, each in workers.items()
        }

    def setup_commands(self, node: Part) -> list[Part]:
        own = self.root.at("head_setup_commands")
        if node.path != self.head.path:
            own = node.at("worker_setup_commands") or self.root.at("worker_setup_commands")
        return [*self.root.at("setup_commands").items, *own.items]

    def pinned_ray(self, node: Part) -> tuple[str, Part] | None:
        """The version that a node's setup installs last, and the command that does."""
        commands = self.setup_commands(node)
        found = [(version, each) for each in commands for version in _RAY_PIN.findall(each.text)]
        return found[-1] if found else None

    @cached_property
    def ray_version(self) -> str | None:
        pinned = self.pinned_ray(self.head)
        return pinned[0] if pinned else images.ray_version(self.images["the head"].text)

    @cached_property
    def head_start(self) -> Start | None:
        return next(reversed(list(self._starts(HEAD_START, "the head"))), None)

    @cached_property
    def worker_starts(self) -> list[Start]:
        return list(self._starts(WORKER_START, "a worker"))

    def _starts(self, key: str, who: str) -> Iterator[Start]:
        for command in self.root.at(key).items:
            variables = {}
            for words in simple_commands(command.text):
                for name, _, value in (word.text.partition("=") for word in words):
                    variables[name] = Part(value, command.path)
                if (arguments := ray_start_arguments(words)) is not None:
                    yield Start(
                        who,
                        key == HEAD_START,
                        flags_in(arguments, command.path),
                        command.path,
                        self.ray_version,
                        dict(variables),
                        complete=not hides_flags(arguments),
                    )


def zones_in(part: Part) -> list[str]:
    return [zone.strip() for zone in part.text.split(",") if zone.strip()]
