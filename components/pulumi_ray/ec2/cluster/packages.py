"""Validates `pip`, whose items each node passes to one `pip install` as its arguments."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from pulumi_ray.core.placeholders import as_preview, holds_pending
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.requirements import Entry, as_arguments
from pulumi_ray.rules import requirements
from pulumi_ray.settings.files import hashes
from pulumi_ray.upstream.pip import FILE_OPTIONS


@rule("pip")
def pip_problems(spec: Ec2ClusterSpec) -> Iterator[Problem]:
    """Each item of `pip` is one argument that pip takes. No two of a node's contradict each other,
    none asks for another Ray than `ray_version`, and `files` has the files that they name."""
    shared = Located(as_preview(spec.pip), ("pip",))
    problems: list[Problem] = []
    for path, node in spec.nodes().items():
        own = Located(as_preview(node.pip), (*path, "pip"))
        if not (entries := list(as_arguments([*shared.items, *own.items]))):
            continue
        problems += requirements.argument_problems(entries)
        problems += requirements.package_problems(entries, spec.ray_version)
        may_have_index = (
            node.image or node.container or requirements.names_index([*node.env, *node.secret_env])
        )
        if not (may_have_index or holds_pending([shared.value, own.value])):
            problems += requirements.local_build_problems(entries)
        for entry in entries:
            if file := _file_not_copied(entry, spec):
                problems.append(
                    warning(
                        entry.source.path,
                        f"pip reads {file}, which is not among what files copies to that folder.",
                        "Add it to the folder, and make sure that no ignore file names it.",
                    )
                )
    yield from dict.fromkeys(problems)  # the cluster's items are read once for each kind of node


def _file_not_copied(entry: Entry, spec: Ec2ClusterSpec) -> str | None:
    match entry.options:
        case (option, file) if option in FILE_OPTIONS:
            path = PurePosixPath(file)
        case () if entry.package.endswith(".whl"):
            path = PurePosixPath(entry.package)
        case _:
            return None
    sources = {place: source for place, source in spec.files.items() if path.is_relative_to(place)}
    copied = hashes(sources)
    return str(path) if copied and str(path) not in copied else None
