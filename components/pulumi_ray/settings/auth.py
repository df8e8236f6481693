"""What would turn the token off on a cluster that does not say `auth: none`."""

import re
from collections.abc import Iterator

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from pulumi_ray.core.data import walk
from pulumi_ray.core.placeholders import as_preview, unknowns
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.rules import error, rule
from pulumi_ray.formats.pip import installs_in
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.shared import Shared
from pulumi_ray.upstream import versions

_MODE = "RAY_AUTH_MODE"
# In a command, or in YAML or JSON that is held as text.
_SETS_MODE = re.compile(
    rf"""(?<![\w$]) (?<!\$\{{) {_MODE} ["']? (?:=|:[ ]|(?<=["']):) (?![ \\"']*token\b)
    | (?:unset|[ ]-[nu]) (?:[ ][\w-]+){{0,20}} [ ]{_MODE}\b""",
    re.VERBOSE,
)
OR_ACCEPT = "To run with no token, set auth: none."
WITH_TOKEN = versions.Since(ray=versions.TOKEN_AUTH.ray)


@rule("token-bypassed", mandatory=True)
def setting_problems(spec: Shared) -> Iterator[Problem]:
    """Without `auth: none`, no setting changes `RAY_AUTH_MODE` or installs a Ray with no token."""
    for path, value in walk(_as_data(spec)):
        if _overrides_mode(path, value):
            message = (
                f"This setting overrides Ray's {_MODE}, so whoever reaches a port could run code."
            )
            yield error(path, message, f"Remove it. {OR_ACCEPT}")
        elif isinstance(value, str) and _installs_old_ray(as_preview(value)):
            message = "This command installs a Ray that has no token authentication."
            yield error(path, message, f"Leave Ray's version to ray_version. {OR_ACCEPT}")


def _as_data(value: object) -> object:
    if isinstance(value, Spec | dict):
        return {key: _as_data(item) for key, item in dict(value).items()}
    return value


def _overrides_mode(path: KeyPath, value: object) -> bool:
    if isinstance(value, dict) and value.get("name") == _MODE:
        mode = value.get("value")
    elif path[-1:] == (_MODE,):
        mode = value
    elif path[-1:] == ("system-config",):
        return "AUTH_MODE" in str(as_preview(value))
    else:
        return isinstance(value, str) and bool(_SETS_MODE.search(value))
    is_pending = isinstance(mode, str) and any(unknowns(mode))
    return mode != "token" and not is_pending


def _installs_old_ray(script: str) -> bool:
    if "install" not in script:
        return False
    installs = installs_in(script)
    return any(_is_old_ray(word.text) for install in installs for word in install.arguments)


def _is_old_ray(argument: str) -> bool:
    try:
        requirement = Requirement(argument)
        limits = [
            (limit.operator, Version(limit.version.removesuffix(".*")))
            for limit in requirement.specifier
        ]
    except (InvalidRequirement, InvalidVersion):
        return False
    first = Version(str(WITH_TOKEN.ray))
    return requirement.name.lower() == "ray" and any(
        version <= first if operator == "<" else version < first and operator[0] not in ">!"
        for operator, version in limits
    )
