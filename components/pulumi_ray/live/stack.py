"""Finds clusters in a stack's outputs, wherever its program has put them, or in its state."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from pulumi_ray.core.data import Json, dig, json_object
from pulumi_ray.core.errors import CommandError
from pulumi_ray.core.problems import KeyPath, dotted, listed, suggestion
from pulumi_ray.core.yaml_reader import YamlError
from pulumi_ray.formats.stack import program_folder
from pulumi_ray.live.cluster import Cluster
from pulumi_ray.live.ec2 import Ec2Cluster
from pulumi_ray.live.kubernetes import KubernetesCluster
from pulumi_ray.live.programs import read_output
from pulumi_ray.live.state import Recorded, identity, recorded_clusters

_EXPORT = "Run `pulumi up`. A program of your own must export each cluster's `connection`."


class NoClusterError(CommandError):
    """The stack has no such cluster, or none at all."""


class StackOutputs:
    def __init__(
        self, outputs: Json, folder: str | None = None, recorded: Sequence[Recorded] = ()
    ) -> None:
        self._folder = Path(folder or "")
        self._mappings = dict(_mappings(outputs, ()))
        self.connections = _connections(outputs)
        self._kubeconfigs: dict[str, str | None] = {}
        paths = {identity(connection): path for path, connection in self.connections.items()}
        for path, connection, kubeconfig in recorded:
            if not (exported := paths.get(identity(connection))):
                self.connections[path], self._kubeconfigs[path] = connection, kubeconfig
            elif "head" in connection:  # a failed update may have replaced it
                self.connections[exported]["head"] = connection["head"]
        if not self.connections:
            raise NoClusterError(
                f"The stack {'has no Ray cluster' if outputs else 'is not up'}", _EXPORT
            )

    @classmethod
    def read(cls, stack: str | None, folder: str | None) -> "StackOutputs":
        flags = [f"--{key}={value}" for key, value in (("stack", stack), ("cwd", folder)) if value]

        def ask(*words: str) -> Json:
            argv = ["pulumi", "stack", *words, "--non-interactive", *flags]
            fix = "Run this where `pulumi stack output` works, or give --cwd and --stack."
            return dict(json.loads(read_output(argv, fix)))

        outputs, recorded = ask("output", "--json"), []
        exported = {identity(connection) for connection in _connections(outputs).values()}
        with suppress(*([CommandError] if exported else [])):
            recorded = [*recorded_clusters(ask("export"))]
            # A kubeconfig is secret. Nothing is decrypted for a cluster that the outputs have.
            if any(identity(cluster.connection) not in exported for cluster in recorded):
                recorded = [*recorded_clusters(ask("export", "--show-secrets"))]
        return cls(outputs, folder, recorded)

    def find(self, name: str) -> str:
        """Return a cluster's path in the outputs, given that path or the end of it."""
        paths = [name] if name in self.connections else self._ending_in(name)
        if len(paths) > 1:
            raise CommandError(f"Several clusters are named {name}", f"Use {listed(paths, 'or')}.")
        if not paths:
            names = [self.short_name(path) for path in self.connections]
            fix = suggestion(name, names, f"Use {listed(names, 'or')}.")
            raise NoClusterError(f"The stack has no cluster named {name}", fix)
        return paths[0]

    def short_name(self, path: str) -> str:
        last = path.rpartition(".")[2]
        return last if self._ending_in(last) == [path] else path

    def _ending_in(self, name: str) -> list[str]:
        return [path for path in self.connections if f".{path}".endswith(f".{name}")]

    @contextmanager
    def cluster(self, path: str, **changes: Any) -> Iterator[Cluster]:
        """Yield the cluster at a path in the outputs. It may use a temporary kubeconfig."""
        connection = self.connections[path] | changes
        if connection["platform"] == "ec2":
            yield Ec2Cluster(connection)
            return
        flags = list(connection["kubectl_flags"])
        if "--kubeconfig" in flags:
            index = flags.index("--kubeconfig") + 1
            flags[index] = self._local_path(flags[index])
        context = dict(pairwise(flags)).get("--context")
        if not (kubeconfig := self._kubeconfigs.get(path) or self._kubeconfig(context)):
            yield KubernetesCluster(connection, flags)
            return
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="kubeconfig-") as file:
            print(kubeconfig, file=file, flush=True)
            yield KubernetesCluster(connection, [*flags, "--kubeconfig", file.name])

    def _local_path(self, path: str) -> str:
        """Resolve a path from the outputs, which is relative to the program's folder."""
        try:
            return str(program_folder(self._folder) / path)
        except YamlError as error:
            raise CommandError(f"Pulumi.yaml:{error.line}: {error.message}", error.fix) from None

    def _kubeconfig(self, context: str | None) -> str | None:
        """Return a kubeconfig that the stack exports, as for EKS, so kubectl needs no setup."""
        for text in (str(mapping.get("kubeconfig")) for mapping in self._mappings.values()):
            if context and dig(json_object(text), "current-context") == context:
                return text
        return None


def _connections(outputs: Json) -> dict[str, Json]:
    return {
        dotted(path).removesuffix(".connection"): value
        for path, value in _mappings(outputs, ())
        if value.get("platform") in ("ec2", "kubernetes") and "dashboard_port" in value
    }


def _mappings(value: object, path: KeyPath) -> Iterator[tuple[KeyPath, Json]]:
    if isinstance(value, dict):
        yield path, value
        for key, item in value.items():
            yield from _mappings(item, (*path, key))
