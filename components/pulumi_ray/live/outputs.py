"""Finds clusters in a stack's outputs, wherever its program has put their `connection`."""

import json
from collections.abc import Iterator
from pathlib import Path

from pulumi_ray.core.data import Json, dig, json_object
from pulumi_ray.core.errors import CommandError
from pulumi_ray.core.problems import KeyPath, dotted, listed, suggestion
from pulumi_ray.core.yaml_reader import YamlError
from pulumi_ray.formats.stack import program_folder
from pulumi_ray.live.programs import output

_EXPORT = "Run `pulumi up`. A program of your own must export each cluster's `connection`."


class Outputs:
    def __init__(self, outputs: Json, folder: str | None = None) -> None:
        self._folder = Path(folder or "")
        self._mappings = dict(_mappings(outputs, ()))
        self.connections = {
            dotted(path).removesuffix(".connection"): value
            for path, value in self._mappings.items()
            if value.get("platform") in ("ec2", "kubernetes") and "dashboard_port" in value
        }
        if not self.connections:
            raise CommandError(
                f"the stack {'has no Ray cluster' if outputs else 'is not up'}", _EXPORT
            )

    @classmethod
    def of_stack(cls, stack: str | None, folder: str | None) -> "Outputs":
        flags = [f"--{key}={value}" for key, value in (("stack", stack), ("cwd", folder)) if value]
        argv = ["pulumi", "stack", "output", "--json", "--non-interactive", *flags]
        fix = "Run this where `pulumi stack output` works, or give --cwd and --stack."
        return cls(json.loads(output(argv, fix)), folder)

    def find(self, name: str) -> str:
        """A name is a cluster's path in the outputs, or the end of it."""
        found = [name] if name in self.connections else self._ending_in(name)
        if len(found) > 1:
            raise CommandError(f"several clusters are named {name}", f"Use {listed(found, 'or')}.")
        if not found:
            names = [self.short_name(each) for each in self.connections]
            fix = suggestion(name, names, f"Use {listed(names, 'or')}.")
            raise CommandError(f"the stack has no cluster named {name}", fix)
        return found[0]

    def short_name(self, path: str) -> str:
        last = path.rpartition(".")[2]
        return last if self._ending_in(last) == [path] else path

    def _ending_in(self, name: str) -> list[str]:
        return [path for path in self.connections if f".{path}".endswith(f".{name}")]

    def local_path(self, path: str) -> str:
        """A path in the outputs is relative to the program's folder, and not to ours."""
        try:
            return str(program_folder(self._folder) / path)
        except YamlError as error:
            raise CommandError(f"Pulumi.yaml:{error.line}: {error.message}", error.fix) from None

    def kubeconfig(self, context: str | None) -> str | None:
        """One that the stack exports, as it does for EKS, so that kubectl need not be set up."""
        for text in (str(each.get("kubeconfig")) for each in self._mappings.values()):
            if context and dig(json_object(text), "current-context") == context:
                return text
        return None


def _mappings(value: object, path: KeyPath) -> Iterator[tuple[KeyPath, Json]]:
    if isinstance(value, dict):
        yield path, value
        for key, item in value.items():
            yield from _mappings(item, (*path, key))
