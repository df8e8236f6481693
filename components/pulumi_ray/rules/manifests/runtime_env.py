"""Rules for a runtime environment. No finding quotes a remote URI, which may hold a token."""

import posixpath
import re
from collections.abc import Iterator

from pulumi_ray.core.placeholders import holds_pending, is_pending
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.runtime_env import Reader, RuntimeEnv, scheme_of
from pulumi_ray.rules.manifests.serve_config import ignored_by_ray, refused_by_ray
from pulumi_ray.rules.shared import likely_credential
from pulumi_ray.upstream import images, versions
from pulumi_ray.upstream.runtime_env import (
    ARCHIVES,
    BESIDE_IMAGE,
    IMAGES,
    INSTALLERS,
    ON_EVERY_NODE,
    PACKAGE_ENDINGS,
    REMOTE_SCHEMES,
    UPLOADED,
    WORKING_DIR_VARIABLE,
)

_OWN_SETTING = "In a stack file, the workload's own working_dir or files takes a local folder."
_PACKAGES = re.compile(r"[\w\s,\[\]-]+|[^/]*[=<>~]=.*", re.DOTALL)
_INCLUDED_FILE = re.compile(
    r"\s*(?:-[rc]\s*|--(?:requirement|constraint)[\s=]+)([^\s/$][^\s:]*)\s*"
)


@rule("runtime-env", RuntimeEnv)
def invalid_runtime_env(env: RuntimeEnv) -> Iterator[Problem]:
    """Each field has a value that Ray takes, the fields go together, each URI is of an archive that
    Ray can fetch, and the shell of KubeRay's submitter changes nothing on the way."""
    if not env.reader:
        return
    yield from refused_by_ray(env.violations, env.root, env.workload)
    unknown = [violation.path for violation in env.violations if violation.kind == "unknown"]
    if any(path[:-1] == env.root.path for path in unknown):
        return  # it is the Serve controller's environment, which has only variables
    yield from _conflicting_fields(env)
    for field, package in env.packages():
        if scheme_of(package.text):
            yield from _uri_problems(field, package, env.workload.ray_version)
    if env.reader.through_shell:
        yield from _expanded_by_shell(env.root, env.reader.container)


def _conflicting_fields(env: RuntimeEnv) -> Iterator[Problem]:
    merged = env.inherited.entries | env.root.entries
    keys = [key for key, field in merged.items() if field and not is_pending(field.value)]
    if any(key in keys and merged[key].value for key in IMAGES):
        clashing = [key for key in keys if key not in BESIDE_IMAGE]
        fix = "Put all but env_vars into the image."
    else:
        clashing = [key for key in keys if key in INSTALLERS]
        fix = "Keep one of them."
    # A clash within what is inherited is reported at the application.
    own = [key for key in clashing if key in env.root.entries]
    if len(clashing) > 1 and own:
        inherited = "" if own == clashing else ", and a deployment has its application's too"
        message = f"Ray refuses {listed(clashing)} in one environment{inherited}."
        yield error(merged[own[-1]].path, message, fix)


def _uri_problems(field: str, uri: Located, ray: str | None) -> Iterator[Problem]:
    scheme, endings = scheme_of(uri.text), PACKAGE_ENDINGS[field]
    without_query = re.split("[?#]", uri.text)[0]
    if scheme not in (*REMOTE_SCHEMES, UPLOADED, ON_EVERY_NODE):
        fix = f"Use {listed(REMOTE_SCHEMES[:-1], 'or')}."
        yield error(uri.path, f"Ray cannot fetch {field} by {scheme}.", fix)
    elif scheme == ON_EVERY_NODE and (uri.text[5:9] != ":///" or uri.text.endswith(ARCHIVES)):
        message = f"With local://, {field} must be the absolute path of a folder."
        yield error(uri.path, message, "Write local:///folder, or file:///archive.zip.")
    elif scheme != ON_EVERY_NODE and not without_query.endswith(endings):
        message = f"The URI in {field} does not end in {listed(endings, 'or')}, so Ray refuses it."
        yield error(uri.path, message, "Pack the folder as a .zip, and name that.")
    else:
        for form, since in versions.PACKAGE_FORMS.items():
            if (form == f"{scheme}://" or without_query.endswith(form)) and not since.holds(
                ray=ray
            ):
                fix = f"Use {since}, or a .zip at an https, s3, gs or file URI."
                yield error(uri.path, f"Ray {ray} refuses {form} in {field}.", fix)


def _expanded_by_shell(field: Located, container: Located) -> Iterator[Problem]:
    for child in (*field.items, *field.entries.values()):
        yield from _expanded_by_shell(child, container)
    names = re.findall(r"\$\{?([A-Za-z_]\w*)", field.text)
    unset = [name for name in names if name not in ("HOME", *container.at("env").by_name)]
    if (unset and not container.at("envFrom")) or re.search(r"`|\$\(", field.text):
        # What follows a $ may be part of a password, so only Ray's own variable is named.
        shown = f"${{{WORKING_DIR_VARIABLE}}}" if WORKING_DIR_VARIABLE in unset else "its $ or `"
        yield warning(
            field.path,
            f"KubeRay pastes this into the submitter's shell, which expands {shown} before Ray "
            "gets it, without the cluster's variables.",
            "Write the value out, or use submissionMode: HTTPMode, which has no shell.",
        )


@rule("no-effect", RuntimeEnv)
def ignored_in_runtime_env(env: RuntimeEnv) -> Iterator[Problem]:
    """Ray leaves an unknown key to plugins, and KubeRay hands `runtimeEnvYAML` only to a job that
    it submits itself."""
    if not env.reader:
        yield warning(
            env.root.path,
            "The runtime environment has no effect, since KubeRay does not submit this job.",
            "Give it to your own `ray job submit`, and remove it here.",
        )
    elif "RAY_RUNTIME_ENV_PLUGINS" not in env.workload.head.env:
        yield from ignored_by_ray(env.violations, env.workload)


@rule("env-credential", RuntimeEnv)
def credential_in_runtime_env(env: RuntimeEnv) -> Iterator[Problem]:
    """A credential comes from a Secret in the pods, and not from `env_vars`."""
    for name, value in env.root.at("env_vars").entries.items():
        yield from likely_credential(
            value.path,
            str(name),
            value.text,
            "the manifest and in Ray's API",
            "Give it to the pods from a Secret: secret_env in a stack, valueFrom in a manifest.",
        )


@rule("local-path", RuntimeEnv)
def local_path(env: RuntimeEnv) -> Iterator[Problem]:
    """Serve, and a job in `HTTPMode`, take code only from a URI. Any other job's folders and
    requirements files are read by its submitter, which has none of the head's volumes. A `file`
    or `local` URI is opened on each node that runs the code."""
    if not (reader := env.reader):
        return
    for field, package in env.packages():
        if scheme_of(package.text) or not (package.text or env.workload.kind.serves):
            yield from _missing_on_some_nodes(env, field, package)
        elif not reader.uploads:
            yield error(
                package.path,
                f"{field} has the plain path {package.text!r}, which Ray refuses here, since "
                f"{reader.name} uploads nothing.",
                "Name a .zip at an https, s3, gs or file URI. For code that is in every pod, "
                f"remove this and set PYTHONPATH in env_vars. {_OWN_SETTING}",
            )
        elif reason := _why_missing(env, reader, package.text):
            yield warning(
                package.path,
                f"{field} {package.text} is uploaded from {reader.name}, {reason}.",
                "Name a .zip at a URI, or remove this and give the whole path in the entrypoint. "
                + _OWN_SETTING,
            )
    yield from _requirements_file_problems(env, reader)
    yield from _included_file_problems(env)


def _missing_on_some_nodes(env: RuntimeEnv, field: str, uri: Located) -> Iterator[Problem]:
    scheme, _, path = uri.text.partition("://")
    groups = env.workload.groups
    has_outputs = any(holds_pending(group.container.at("volumeMounts").value) for group in groups)
    if has_outputs or scheme not in ("file", ON_EVERY_NODE):
        return
    lacking = [group.name for group in groups if not _is_mounted(path, group.container)]
    if 0 < len(lacking) < len(groups):
        yield warning(
            uri.path,
            f"Each node opens the {field} {path} itself, but the volume that holds it is not "
            f"mounted on {listed(lacking)}.",
            "Mount it in every group, or name a .zip at an https, s3 or gs URI.",
        )


def _requirements_file_problems(env: RuntimeEnv, reader: Reader) -> Iterator[Problem]:
    files = [(key, env.root.at(key)) for key in ("pip", "uv")]
    files.append(("pip", env.root.at("pip", "packages")))
    conda = env.root.at("conda")
    if conda.text.endswith((".yaml", ".yml")) or conda.text.startswith("/"):
        files.append(("conda", conda))
    for field, file in files:
        if not env.is_known(file):
            continue
        looks_like_packages = _PACKAGES.fullmatch(file.text)
        if _is_mounted(file.text, reader.container) and not looks_like_packages:
            continue
        reason = _why_missing(env, reader, file.text)
        if scheme_of(file.text) or not file.text or (reason and looks_like_packages):
            message = f"Ray takes text in {field} for the path of a local file, which this is not."
            yield error(file.path, message, "Write the packages as a list.")
        elif reason or (not file.text.startswith("/") and _has_working_dir(env)):
            yield warning(
                file.path,
                f"The {field} file {file.text} is opened by {reader.name}, "
                f"{reason or 'and not looked for in the working_dir'}.",
                "Write out the packages here, or mount the file there. For one in the working_dir, "
                f'write ["-r ${{{WORKING_DIR_VARIABLE}}}/NAME"].',
            )


def _included_file_problems(env: RuntimeEnv) -> Iterator[Problem]:
    for installer in map(env.root.at, ("pip", "uv")):
        for line in (*installer.items, *installer.at("packages").items):
            if included := _INCLUDED_FILE.fullmatch(line.text):
                file = included[1]
                yield warning(
                    line.path,
                    f"Ray installs packages from a folder of its own, which has no {file}.",
                    f"For a file in the working_dir, write ${{{WORKING_DIR_VARIABLE}}}/{file}.",
                )


def _has_working_dir(env: RuntimeEnv) -> bool:
    return bool(scheme_of((env.root.at("working_dir") or env.inherited.at("working_dir")).text))


def _why_missing(env: RuntimeEnv, reader: Reader, path: str) -> str | None:
    """Returns why the reader lacks the path, or None if it may have it, as a custom image may."""
    container = reader.container
    has_outputs = any(
        holds_pending(container.at(key).value) for key in ("volumeMounts", "workingDir")
    )
    if has_outputs or _is_mounted(path, container):
        return None
    for group in env.workload.groups:
        if _is_mounted(path, group.container):
            return f"which lacks the volume that holds it on {group.name}"
    if images.is_ray(container.at("image").text):
        return "which has Ray's own image and no volume there"
    return None


def _is_mounted(path: str, container: Located) -> bool:
    """Whether a volume holds the path, or lies inside it."""
    start = container.at("workingDir").text or images.HOME
    absolute = posixpath.normpath(posixpath.join(start, path)).rstrip("/") + "/"
    mounts = (mount.at("mountPath").text for mount in container.at("volumeMounts").items)
    folders = (mount.rstrip("/") + "/" for mount in mounts if mount)
    return any(absolute.startswith(folder) or folder.startswith(absolute) for folder in folders)
