"""Setup commands, made to leave Ray as the node's installer put it."""

import re

from pulumi_ray.convert.notes import Notes
from pulumi_ray.documents.part import Part

_PIP = r"(?:python3? -m |uv )?pip3?"
_OPTIONS = r"(?: +-[\w-]+)*"
_INSTALL = re.compile(r"\bpip3? +install\b[^\n;&|]*")
_VERSION = r"(?:[=!~]=|[<>]=?) *[\w.*]+"
# Spaces and angle brackets belong to a requirement only inside quotes.
_REQUIREMENT = re.compile(
    rf"""(?<=["'])ray(\[[\w, -]*\])? *(?:{_VERSION}(?: *, *{_VERSION})*|@ *[^\s"']+)?(?=["'])"""
    r"""|(?<=\s)ray(\[[\w,-]*\])?(?:[=<>~]=[\w.*]+)?(?=[\s"';&]|$)"""
)
_UNINSTALL = re.compile(rf"\b{_PIP} +uninstall\b([^\n;&|>]*?)(?= *(?:[\n;&|]|\d?>|$))")
_NEEDLESS = re.compile(
    rf"""\s*({_PIP} install{_OPTIONS} ["']?ray(\[default\])?==[\d.]+["']?|true( \|\| true)?)\s*"""
)
_OTHER_PYTHON = re.compile(
    r"\b(conda|(micro)?mamba) +(activate|create|env|install)\b|\bsource +activate\b|/activate\b"
    r"|conda3?/envs/"
)


def keeping_ray(command: Part, ray: str, notes: Notes) -> str:
    """The command, or nothing if it has no work left to do."""
    if not isinstance(command.value, str):
        notes.dropped(command.path, "was not read as a command's text.")
        return ""
    if re.search(r"\bray-\d[\w.-]*\.whl", command.text):
        notes.dropped(command.path, "installs a wheel of Ray, which comes from ray_version here.")
        return ""
    if _OTHER_PYTHON.search(command.text):
        notes.changed(
            command.path, "Ray no longer runs in this environment. Name its packages under pip."
        )

    def pinned(install: re.Match[str]) -> str:
        return _REQUIREMENT.sub(lambda found: f"ray{found[1] or found[2] or ''}=={ray}", install[0])

    spared = _UNINSTALL.sub(_sparing_ray, command.text)
    if spared != command.text:
        notes.changed(command.path, "no longer uninstalls Ray.")
    text = _INSTALL.sub(pinned, spared)
    if text != spared:
        notes.changed(command.path, f"now installs Ray {ray}, so that every node has one version.")
    return "" if re.search(r"\bray\b", command.text) and _NEEDLESS.fullmatch(text) else text


def _sparing_ray(uninstall: re.Match[str]) -> str:
    others = re.sub(r" ray(?= |$)", "", uninstall[1])
    if others != uninstall[1] and re.fullmatch(_OPTIONS, others):
        return "true"
    return uninstall[0].removesuffix(uninstall[1]) + others
