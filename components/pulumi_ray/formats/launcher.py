"""A view of a cluster launcher's YAML."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import Unknown, with_placeholders
from pulumi_ray.core.shapes import Violation, violations
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.ray_start import Start, flags_in, has_dynamic_flags
from pulumi_ray.formats.script import simple_commands
from pulumi_ray.formats.shell import Word
from pulumi_ray.upstream import images
from pulumi_ray.upstream.launcher_keys import AWS_LAUNCHER, LAUNCHER

HEAD_START, WORKER_START = "head_start_ray_commands", "worker_start_ray_commands"
INITIALIZATION = "initialization_commands"
# What Ray fills in from its example cluster.
DEFAULT_MAX_WORKERS = 2
_DEFAULT_HEAD = {"aws": "ray.head.default", "azure": "ray.head.default", "gcp": "ray_head_default"}
_RAY_PIN = re.compile(r"(?<![\w-])[Rr]ay *(?:\[[\w, -]*\])? *== *(2\.\d{1,4}\.\d{1,4})", re.ASCII)
_QUOTING = re.compile(r"""["'\\]""")
# The labels of what only AWS knows, in the places that `check` reads.
_CLUSTER_PLACEHOLDERS = (
    "cluster name",
    "private subnets",
    "worker security group",
    "EFA security group",
    "worker instance profile",
)
_NODE_TYPE_PLACEHOLDERS = ("default image for", "placement group for")


def is_launcher(document: object) -> bool:
    keys = {"cluster_name", "provider", "available_node_types", HEAD_START}
    return isinstance(document, dict) and len(keys & document.keys()) > 1


def ray_start_arguments(words: list[Word]) -> list[Word] | None:
    for index, word in enumerate(words[:-1]):
        if word.raw.rpartition("/")[2] == "ray" and words[index + 1].raw == "start":
            return words[index + 2 :] if words[0].raw != "echo" else None
    return None


@dataclass(frozen=True)
class Launcher:
    root: Located

    @property
    def on_aws(self) -> bool:
        return self.root.at("provider", "type").text == "aws"

    @property
    def is_rendered_by_us(self) -> bool:
        """Whether this is the YAML of an Ec2RayCluster, which `ray up` never sees."""
        return bool(self.root.at("metadata", "boot_settings"))

    @cached_property
    def violations(self) -> list[Violation]:
        return list(violations(self.root.value, AWS_LAUNCHER if self.on_aws else LAUNCHER))

    @cached_property
    def node_types(self) -> dict[str, Located]:
        return self.root.at("available_node_types").entries

    @cached_property
    def node_configs(self) -> dict[str, Located]:
        """Each `node_config` that Ray passes to EC2's RunInstances."""
        nodes = self.workers if self.is_rendered_by_us else self.node_types
        configs = {name: node.at("node_config") for name, node in nodes.items() if self.on_aws}
        return {name: config for name, config in configs.items() if isinstance(config.value, dict)}

    @property
    def detects_resources(self) -> bool:
        """Whether `ray up` fills in resources from EC2, which it does for all types or none."""
        return self.on_aws and all(
            config.at("InstanceType") for config in self.node_configs.values()
        )

    @property
    def without_security_groups(self) -> list[str]:
        """The node types that get the security group which Ray creates."""
        keys = {"SecurityGroupIds", "NetworkInterfaces"}
        return [
            name for name, config in self.node_configs.items() if not keys & config.value.keys()
        ]

    @property
    def creates_security_group(self) -> bool:
        return bool(self.without_security_groups or not self.node_types)

    @property
    def home(self) -> str:
        """The SSH user's home directory."""
        return f"/home/{self.root.at('auth', 'ssh_user').text or 'ubuntu'}"

    @property
    def in_docker(self) -> bool:
        return bool(self.root.at("docker", "container_name").text)

    @property
    def default_head_name(self) -> str:
        return _DEFAULT_HEAD.get(self.root.at("provider", "type").text, "")

    @property
    def head(self) -> Located:
        name = self.root.at("head_node_type").text or self.default_head_name
        return self.root.at("available_node_types", name)

    @cached_property
    def workers(self) -> dict[str, Located]:
        return {name: node for name, node in self.node_types.items() if node.path != self.head.path}

    @property
    def max_workers(self) -> int:
        return self.root.at("max_workers").number(DEFAULT_MAX_WORKERS)

    @property
    def worker_limit(self) -> int | None:
        """`max_workers`, unless it is an Output or not a count."""
        limit = self.root.at("max_workers")
        return None if limit and limit.number(-1) < 0 else self.max_workers

    @cached_property
    def images(self) -> dict[str, Located]:
        """The Docker image of the head, and then of the workers."""
        docker = self.root.at("docker")

        def image(node: Located, key: str) -> Located:
            own = node.at("docker", key) or node.at("docker", "image")
            return own or docker.at(key) or docker.at("image")

        workers = self.workers or {"workers": NOTHING}
        return {"the head": image(self.head, "head_image")} | {
            f"the node type {name}": image(node, "worker_image") for name, node in workers.items()
        }

    @property
    def mounts(self) -> dict[str, Located]:
        """The sources of `file_mounts`, by their paths on the nodes."""
        return {str(key): source for key, source in self.root.at("file_mounts").entries.items()}

    @property
    def run_options(self) -> list[Located]:
        """Each list of options for `docker run`."""
        docker = self.root.at("docker")
        shared = [docker.at(f"{role}run_options") for role in ("", "head_", "worker_")]
        return shared + [node.at("docker", "worker_run_options") for node in self.workers.values()]

    @cached_property
    def commands_by_node(self) -> list[list[Located]]:
        """The commands that the head runs, in order, and then those of each kind of worker."""
        initialization = self.root.at(INITIALIZATION)
        head = [*initialization.items, *self.setup_commands(self.head)]
        sequences = [head + self.root.at(HEAD_START).items]
        for node in self.workers.values() or [NOTHING]:
            setup = [*(node.at(INITIALIZATION) or initialization).items, *self.setup_commands(node)]
            sequences.append(setup + self.root.at(WORKER_START).items)
        return sequences

    @cached_property
    def commands(self) -> list[Located]:
        by_path = {command.path: command for node in self.commands_by_node for command in node}
        return list(by_path.values())

    def setup_commands(self, node: Located) -> list[Located]:
        role = "head" if node.path == self.head.path else "worker"
        if role == "worker" and (own := node.at("worker_setup_commands")):
            return own.items  # in place of setup_commands too, which Ray has put in that list
        return [
            *self.root.at("setup_commands").items,
            *self.root.at(f"{role}_setup_commands").items,
        ]

    def pinned_ray(self, node: Located) -> tuple[str, Located] | None:
        """Returns the version that a node's setup installs last, and the command that does."""
        commands = self.setup_commands(node)
        pins = [
            (pin, command)
            for command in commands
            for pin in _RAY_PIN.findall(_QUOTING.sub("", command.text))
        ]
        return pins[-1] if pins else None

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

    def _starts(self, key: str, node_name: str) -> Iterator[Start]:
        for command in self.root.at(key).items:
            variables = {}
            for words in simple_commands(command.text):
                for name, _, value in (word.text.partition("=") for word in words):
                    variables[name] = Located(value, command.path)
                if (arguments := ray_start_arguments(words)) is not None:
                    yield Start(
                        node_name,
                        key == HEAD_START,
                        flags_in(arguments, command),
                        command.path,
                        self.ray_version,
                        dict(variables),
                        complete=not has_dynamic_flags(arguments),
                    )


def zones_in(setting: Located) -> list[str]:
    return [zone.strip() for zone in setting.text.split(",") if zone.strip()]


def restore_placeholders(document: Json) -> Json:
    """Turns the placeholders that `render` wrote to a file back into unknown values."""
    launcher = Launcher(Located(document))
    if not launcher.is_rendered_by_us:
        return document
    labels = [
        f"{label} {name}" for label in _NODE_TYPE_PLACEHOLDERS for name in launcher.node_types
    ]
    texts = [Unknown(label).text for label in (*_CLUSTER_PLACEHOLDERS, *labels)]
    return dict(with_placeholders(document, texts))
