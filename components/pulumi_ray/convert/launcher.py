"""The environment for a cluster launcher's YAML."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from pulumi_ray import versions
from pulumi_ray.check import images
from pulumi_ray.check.launcher import Launcher
from pulumi_ray.check.launcher_keys import TOP_KEYS
from pulumi_ray.check.part import Part
from pulumi_ray.check.ray_start import Start
from pulumi_ray.convert import commands, node_config, provider
from pulumi_ray.convert.notes import Notes
from pulumi_ray.convert.settings import (
    common_entries,
    hoist,
    hoist_beginnings,
    residual,
    said,
    weed,
)
from pulumi_ray.convert.starts import cluster_ports
from pulumi_ray.data import Json, present, without_nulls
from pulumi_ray.problems import Problem, dotted
from pulumi_ray.render.cluster_yaml import cluster_config
from pulumi_ray.render.deployed import Deployed, is_marked
from pulumi_ray.spec.ec2 import (
    DERIVED_CLUSTER_CONFIG,
    GROUP_NAME,
    HEAD,
    Ec2ClusterSpec,
    Ec2Head,
    Ec2Node,
    Ec2Workers,
)
from pulumi_ray.spec.flags import RESOURCE_FLAGS
from pulumi_ray.spec.names import NAME
from pulumi_ray.spec.parse import parse
from pulumi_ray.spec.ports import LISTENERS
from pulumi_ray.spec.shared import Firewall, Probes

_NODE_TYPE_KEYS = (
    "min_workers max_workers resources labels node_config worker_setup_commands "
    "initialization_commands"
)
_READ_VARIABLES = ("RAY_AUTH_MODE", *(each.variable for each in LISTENERS.values()))
_RAYS_OWN_TYPE = {"InstanceType": "m5.large"}
_LEGACY = {"head": "head_node", "workers": "worker_nodes"}


class Node(NamedTuple):
    spec: Part
    start: Start
    settings: Json


def launcher_environment(notes: Notes, unnamed: str) -> Json:
    """`unnamed` is the cluster's name if the file has only a placeholder."""
    return _Reader(Launcher(Part(_with_node_types(notes))), notes).environment(unnamed)


def _with_node_types(notes: Notes) -> Json:
    """A copy in today's form. Before node types, a file had one head and one kind of worker."""
    document: Json = without_nulls(notes.document)
    if not Launcher(root := Part(document)).node_types:
        types: Json = {}
        for name, key in _LEGACY.items():
            given = document.pop(key, None)
            types[name] = {
                "node_config": _RAYS_OWN_TYPE | (given if isinstance(given, dict) else {})
            }
            notes.changed((key,), f"is now the node type {name}, with Ray's defaults for the rest.")
        types["workers"]["min_workers"] = root.at("min_workers").number(0)
        document.pop("min_workers", None)
        document |= {"available_node_types": types, "head_node_type": "head"}
    return document


@dataclass
class _Reader:
    launcher: Launcher
    notes: Notes

    @property
    def ours(self) -> bool:
        return self.launcher.boots_itself

    def environment(self, unnamed: str) -> Json:
        root, notes = self.launcher.root, self.notes
        given = root.at("cluster_name").text
        name = notes.name(("cluster_name",), unnamed if is_marked(given) else given, NAME)
        shared = self._versions()
        nodes = self._nodes(shared["ray_version"])
        head, *_ = nodes.values()
        workers = {key: node for key, node in nodes.items() if node is not head}
        ports = cluster_ports(head.start, {key: node.start for key, node in workers.items()}, notes)
        for key, node in workers.items():
            node.settings.update(present({"ports": ports.workers[key]}))

        configs = {key: node.spec.at("node_config") for key, node in nodes.items()}
        # Our own head is tagged by Pulumi, so its tags are not in the file.
        tagged = {
            "tags": common_entries(
                [node_config.tags(each) for each in configs.values()][self.ours :]
            )
        }
        weed(Firewall, tagged)
        shared |= present(
            {**self._auth(head, shared["ray_version"]), "ports": ports.cluster, **tagged}
        )
        shared |= present(
            {"allow": provider.allowed(root, parse(Ec2ClusterSpec, shared)[0].ports, notes)}
        )
        settings = {key: node.settings for key, node in nodes.items()}
        network = provider.network(self.launcher, configs, settings, notes)
        for key, each in settings.items():
            self._weed(nodes[key].spec, Ec2Head if key == HEAD else Ec2Workers, each)

        cluster = self._cluster() | present({"iam": provider.profiles(configs, self.ours, notes)})
        layout = {HEAD: head.settings, "workers": {key: settings[key] for key in workers}}
        rendered = cluster_config(parse(Ec2ClusterSpec, shared | cluster | layout)[0], Deployed())
        for key, config in configs.items():
            derived = rendered["available_node_types"][key]["node_config"]
            tags = shared.get("tags", {})
            settings[key] |= node_config.overrides(
                config, derived, tags, key == HEAD, self.ours, notes
            )
        if workers:
            cluster |= hoist(list(settings.values()), (k for k in Ec2Node.inherits if k != "ports"))
            cluster |= hoist_beginnings(
                list(settings.values()), ("pip", "setup_commands", "security_group_ids")
            )
        cluster |= present({**layout, "cluster_config": self._cluster_config(rendered)})
        return shared | present({"network": network}) | {"ec2": {"clusters": {name: cluster}}}

    def _versions(self) -> Json:
        launcher, notes = self.launcher, self.notes
        image = launcher.images["the head"]
        ray, python = launcher.ray_version, images.python_version(image.text)
        if self.ours:
            setup = commands.own_setup(launcher.setup_commands(launcher.head))
            return said(
                Ec2ClusterSpec,
                ray_version=setup.get("ray_version", versions.NEWEST_RAY),
                python_version=setup.get("python_version"),
            )
        for each in {part.path: part for part in launcher.images.values() if part.text}.values():
            if not images.is_ray(each.text):
                message = f"Docker is not supported, so what {each.text} holds would be missing."
                notes.problems.append(
                    Problem(each.path, message, "Put it in an AMI, or in pip and setup_commands.")
                )
        if launcher.root.at("docker").value:
            notes.dropped(
                ("docker",), "Ray is installed on the host. Name any other packages under pip."
            )
        if not ray or ray not in versions.RAY:
            known = f"Ray {ray} is not supported" if ray else "nothing tells the version of Ray"
            ray = versions.OLDEST_RAY if ray else versions.NEWEST_RAY
            notes.assumed((), f"{known}, so ray_version is {ray}.")
        if not python or python not in versions.PYTHON:
            python = None
            notes.assumed((), f"python_version is {versions.DEFAULT_PYTHON}.")
        return said(Ec2ClusterSpec, ray_version=ray, python_version=python)

    def _nodes(self, ray: str) -> dict[str, Node]:
        """The head first."""
        launcher = self.launcher
        if not launcher.head:
            message, fix = "names none of the node types.", "Name the head's, and import it again."
            self.notes.problems.append(
                Problem(("head_node_type",), message, fix, rule="launcher-key")
            )
        nodes = {HEAD: self._node(launcher.head, None, ray)}
        for given, each in launcher.node_types.items():
            # Ray launches workers of the head's type too, if that is given a max_workers.
            if given in launcher.workers or each.at("max_workers").whole:
                nodes[self.notes.name(each.path, given, GROUP_NAME, nodes)] = self._node(
                    each, given, ray
                )
        return nodes

    def _node(self, spec: Part, worker_type: str | None, ray: str) -> Node:
        launcher, notes, is_head = self.launcher, self.notes, worker_type is None
        for key in (key for key in spec.entries if key not in _NODE_TYPE_KEYS.split()):
            notes.dropped((*spec.path, key), "a worker group has no such setting.")
        if self.ours:
            setup = commands.own_setup(launcher.setup_commands(spec))
            setup = {key: item for key, item in setup.items() if not key.endswith("_version")}
        else:
            setup = commands.foreign_setup(launcher, spec, is_head, ray, notes)
        start = commands.with_variables(
            commands.start_of(launcher, worker_type), setup.get("env", {})
        )
        flags = commands.flag_settings(start, notes)
        resources = {
            name: each.value if each.whole is None else each.whole
            for name, each in spec.at("resources").entries.items()
        }
        flags["start_params"] |= {
            flag: resources.pop(name) for flag, name in RESOURCE_FLAGS.items() if name in resources
        }
        flags["resources"] |= resources
        flags["labels"] |= {key: each.text for key, each in spec.at("labels").entries.items()}
        launch = node_config.launch_settings(spec.at("node_config"), is_head, self.ours)
        settings = said(Ec2Head if is_head else Ec2Workers, **launch, **flags, **setup)
        sizes = {}
        if not is_head:
            most = spec.at("max_workers").number(launcher.max_workers)
            sizes = {"min": spec.at("min_workers").number(0), "max": most}
        return Node(
            spec, start, present({"instance_type": launch["instance_type"]}) | sizes | settings
        )

    def _weed(self, spec: Part, model: type[Ec2Node], settings: Json) -> None:
        """Variables that are derived go silently. A group cannot do without its other fields."""
        loose: Json = {
            key: settings.pop(key)
            for key in ("start_params", "env", "resources", "labels")
            if key in settings
        }
        for problem in weed(model, loose):
            if problem.path[-1] not in _READ_VARIABLES:
                self.notes.dropped(spec.path, f"{dotted(problem.path)} {problem.message}")
        settings |= loose

    def _auth(self, head: Node, ray: str) -> Json:
        mode = self.launcher.root.at("auth_mode").text or head.settings.get("env", {}).get(
            "RAY_AUTH_MODE"
        )
        if not mode and not versions.TOKEN_BY_DEFAULT.holds(ray=ray):
            self.notes.assumed((), "auth: none, as it was. Remove that to be safer.")
            return {"auth": "none"}
        return {"auth": "none"} if mode == "disabled" else {}

    def _cluster(self) -> Json:
        root = self.launcher.root
        for key, each in root.at("auth").entries.items():
            if key != "ssh_user" and not self.ours:
                self.notes.dropped(
                    each.path, "the head makes its own key, and is reached through SSM."
                )
        own = root.at("metadata") if self.ours else Part(None)
        probes = {key: each.value for key, each in own.at("probes").entries.items()}
        return said(
            Ec2ClusterSpec,
            ssh_user=root.at("auth", "ssh_user").value,
            idle_timeout_minutes=root.at("idle_timeout_minutes").whole,
            orphan_timeout_minutes=own.at("orphan_timeout_minutes").whole,
            token_parameter=None
            if own.at("token", "create").true
            else own.at("token", "parameter").value,
            probes=said(Probes, **probes) or None,
        )

    def _cluster_config(self, rendered: Json) -> Json:
        root = self.launcher.root
        wanted: Json = {"max_workers": self.launcher.max_workers}
        for key, each in root.entries.items():
            if key not in TOP_KEYS or (key == "metadata" and not self.ours):
                self.notes.dropped(each.path, "Ray has no use for this key.")
            elif key == "file_mounts" and not self.ours:
                for path in each.entries:
                    self.notes.dropped(
                        (key, path),
                        "no files come from your machine. Fetch them in setup_commands.",
                    )
            elif key not in DERIVED_CLUSTER_CONFIG:
                wanted[key] = _typed(each, TOP_KEYS[key])
        return residual(
            rendered, wanted, lambda path: self.ours and path[0] not in DERIVED_CLUSTER_CONFIG
        )


def _typed(part: Part, kind: str) -> object:
    if kind in ("integer", "number") and re.fullmatch(
        r"\d{1,15}(\.\d{1,15})?", part.text, re.ASCII
    ):
        return float(part.text) if float(part.text) % 1 else int(float(part.text))
    if kind == "boolean":
        return part.text.lower() in ("true", "yes", "on")
    return part.value
