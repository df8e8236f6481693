"""What Ray refuses in a runtime environment. No finding quotes a URI, which may hold a token."""

import re
from collections.abc import Iterator

from pulumi_ray.core.placeholders import is_pending
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.runtime_env import RuntimeEnv, scheme_of
from pulumi_ray.rules.kuberay.ray_fields import refusals
from pulumi_ray.upstream import versions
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


@rule("runtime-env", RuntimeEnv)
def runtime_env(env: RuntimeEnv) -> Iterator[Problem]:
    """Each field has a value that Ray takes, the fields go together, each URI is of an archive that
    Ray can fetch, and the shell of KubeRay's submitter changes nothing on the way."""
    if not env.reader:
        return
    yield from refusals(env.misfits, env.root, env.workload)
    if any(each.kind == "unknown" and each.path[:-1] == env.root.path for each in env.misfits):
        return  # the controller's, which has variables alone
    yield from _conflicts(env)
    for field, package in env.packages():
        if scheme_of(package.text):
            yield from _uri(field, package, env.workload.ray_version)
    if env.reader.through_shell:
        yield from _expanded(env.root, env.reader.container)


def _conflicts(env: RuntimeEnv) -> Iterator[Problem]:
    merged = env.inherited.entries | env.root.entries
    keys = [key for key, each in merged.items() if each and not is_pending(each.value)]
    installers = [key for key in keys if key in INSTALLERS]
    others = [key for key in keys if key not in BESIDE_IMAGE]
    has_image = any(key in keys and merged[key].value for key in IMAGES)
    clashing = others if has_image else installers
    # A clash within what is inherited is reported at the application.
    own = [key for key in clashing if key in env.root.entries]
    if len(clashing) > 1 and own:
        whose = "" if own == clashing else ", and a deployment has its application's too"
        fix = "Put all but env_vars into the image." if has_image else "Keep one of them."
        message = f"Ray refuses {listed(clashing)} in one environment{whose}."
        yield error(merged[own[-1]].path, message, fix)


def _uri(field: str, uri: Located, ray: str | None) -> Iterator[Problem]:
    scheme, endings = scheme_of(uri.text), PACKAGE_ENDINGS[field]
    place = re.split("[?#]", uri.text)[0]
    if scheme not in (*REMOTE_SCHEMES, UPLOADED, ON_EVERY_NODE):
        fix = f"Use {listed(REMOTE_SCHEMES[:-1], 'or')}."
        yield error(uri.path, f"Ray cannot fetch {field} by {scheme}.", fix)
    elif scheme == ON_EVERY_NODE and (uri.text[5:9] != ":///" or uri.text.endswith(ARCHIVES)):
        message = f"with local://, {field} must be the absolute path of a folder."
        yield error(uri.path, message, "Write local:///folder, or file:///archive.zip.")
    elif scheme != ON_EVERY_NODE and not place.endswith(endings):
        message = f"the URI in {field} does not end in {listed(endings, 'or')}, so Ray refuses it."
        yield error(uri.path, message, "Pack the folder as a .zip, and name that.")
    else:
        for form, since in versions.PACKAGE_FORMS.items():
            if (form == f"{scheme}://" or place.endswith(form)) and not since.holds(ray=ray):
                fix = f"Use {since}, or a .zip at an https, s3, gs or file URI."
                yield error(uri.path, f"Ray {ray} refuses {form} in {field}.", fix)


def _expanded(part: Located, container: Located) -> Iterator[Problem]:
    for each in (*part.items, *part.entries.values()):
        yield from _expanded(each, container)
    names = re.findall(r"\$\{?([A-Za-z_]\w*)", part.text)
    lost = [name for name in names if name not in ("HOME", *container.at("env").by_name)]
    if (lost and not container.at("envFrom")) or re.search(r"`|\$\(", part.text):
        # The $ in a password starts no name that is safe to show.
        shown = f"${{{WORKING_DIR_VARIABLE}}}" if WORKING_DIR_VARIABLE in lost else "its $ or `"
        yield warning(
            part.path,
            f"KubeRay pastes this into the submitter's shell, which expands {shown} before Ray "
            "gets it, without the cluster's variables.",
            "Write the value out, or use submissionMode: HTTPMode, which has no shell.",
        )
