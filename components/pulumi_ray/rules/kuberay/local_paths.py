"""A rule for the files that a runtime environment names, which are opened inside one container."""

import posixpath
import re
from collections.abc import Iterator

from pulumi_ray.core.placeholders import holds_pending
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.runtime_env import Reader, RuntimeEnv, scheme_of
from pulumi_ray.upstream import images
from pulumi_ray.upstream.runtime_env import ON_EVERY_NODE, WORKING_DIR_VARIABLE

_OWN_SETTING = "In a stack file, the workload's own working_dir or files takes a local folder."
_PACKAGES = re.compile(r"[\w\s,\[\]-]+|[^/]*[=<>~]=.*", re.DOTALL)
_INCLUDED_FILE = re.compile(
    r"\s*(?:-[rc]\s*|--(?:requirement|constraint)[\s=]+)([^\s/$][^\s:]*)\s*"
)


@rule("local-path", RuntimeEnv)
def local_path(env: RuntimeEnv) -> Iterator[Problem]:
    """Serve, and a job in `HTTPMode`, take code only from a URI. Any other job's folders and
    requirements files are read by its submitter, which has none of the head's volumes. A `file`
    or `local` URI is opened on each node that runs the code."""
    if not (reader := env.reader):
        return
    for field, path in env.packages():
        if scheme_of(path.text) or not (path.text or env.workload.kind.serves):
            yield from _on_some_nodes(env, field, path)
            continue
        if not reader.uploads:
            yield error(
                path.path,
                f"{field} has the plain path {path.text!r}, which Ray refuses here, since "
                f"{reader.name} uploads nothing.",
                "Name a .zip at an https, s3, gs or file URI. For code that is in every pod, "
                f"remove this and set PYTHONPATH in env_vars. {_OWN_SETTING}",
            )
        elif why := _why_unseen(env, reader, path.text):
            yield warning(
                path.path,
                f"{field} {path.text} is uploaded from {reader.name}, {why}.",
                "Name a .zip at a URI, or remove this and give the whole path in the entrypoint. "
                + _OWN_SETTING,
            )
    yield from _requirements_files(env, reader)
    yield from _included_files(env)


def _on_some_nodes(env: RuntimeEnv, field: str, uri: Located) -> Iterator[Problem]:
    scheme, _, path = uri.text.partition("://")
    groups = env.workload.groups if scheme in ("file", ON_EVERY_NODE) else []
    mounts = [group.container.at("volumeMounts") for group in groups]
    lacking = [group.name for group in groups if not _is_mounted(path, group.container)]
    if 0 < len(lacking) < len(groups) and not any(holds_pending(m.value) for m in mounts):
        yield warning(
            uri.path,
            f"each node opens the {field} {path} itself, and the volume that holds it is not "
            f"mounted on {listed(lacking)}.",
            "Mount it in every group, or name a .zip at an https, s3 or gs URI.",
        )


def _requirements_files(env: RuntimeEnv, reader: Reader) -> Iterator[Problem]:
    files = [(key, env.root.at(key)) for key in ("pip", "uv")]
    files.append(("pip", env.root.at("pip", "packages")))
    conda = env.root.at("conda")
    if conda.text.endswith((".yaml", ".yml")) or conda.text.startswith("/"):
        files.append(("conda", conda))
    for field, file in files:
        if not env.is_known(file):
            continue
        why = _why_unseen(env, reader, file.text)
        if _is_mounted(file.text, reader.container) and not _PACKAGES.fullmatch(file.text):
            continue
        if scheme_of(file.text) or not file.text or (why and _PACKAGES.fullmatch(file.text)):
            message = f"Ray takes text in {field} for the path of a local file, which this is not."
            yield error(file.path, message, "Write the packages as a list.")
        elif why or (not file.text.startswith("/") and _has_working_dir(env)):
            yield warning(
                file.path,
                f"the {field} file {file.text} is opened by {reader.name}, "
                f"{why or 'and not looked for in the working_dir'}.",
                "Write out the packages here, or mount the file there. For one in the working_dir, "
                f'write ["-r ${{{WORKING_DIR_VARIABLE}}}/NAME"].',
            )


def _included_files(env: RuntimeEnv) -> Iterator[Problem]:
    lists = [env.root.at(key, *inner) for key in ("pip", "uv") for inner in ((), ("packages",))]
    for line in (each for packages in lists for each in packages.items):
        if found := _INCLUDED_FILE.fullmatch(line.text):
            yield warning(
                line.path,
                f"Ray installs packages from a folder of its own, which has no {found[1]}.",
                f"For a file in the working_dir, write ${{{WORKING_DIR_VARIABLE}}}/{found[1]}.",
            )


def _has_working_dir(env: RuntimeEnv) -> bool:
    return bool(scheme_of((env.root.at("working_dir") or env.inherited.at("working_dir")).text))


def _why_unseen(env: RuntimeEnv, reader: Reader, path: str) -> str | None:
    """None if the path may well be there. Of someone's own image nothing can be said."""
    places = (reader.container.at(key) for key in ("volumeMounts", "workingDir"))
    if _is_mounted(path, reader.container) or any(holds_pending(p.value) for p in places):
        return None
    for group in env.workload.groups:
        if _is_mounted(path, group.container):
            return f"which lacks the volume that holds it on {group.name}"
    if images.is_ray(reader.container.at("image").text):
        return "which has Ray's own image and no volume there"
    return None


def _is_mounted(path: str, container: Located) -> bool:
    """Whether a volume holds the path, or lies inside it."""
    start = container.at("workingDir").text or images.HOME
    whole = posixpath.normpath(posixpath.join(start, path)).rstrip("/") + "/"
    mounts = (each.at("mountPath").text for each in container.at("volumeMounts").items)
    folders = (each.rstrip("/") + "/" for each in mounts if each)
    return any(whole.startswith(each) or each.startswith(whole) for each in folders)
