"""Setup commands, made to leave Ray as the node's installer put it."""

import re

from pulumi_ray.formats.located import Located
from pulumi_ray.importer.notes import Notes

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


def installs_only_ray(command: str) -> bool:
    """Whether a simple command, without its quotes, does what the node's installer has done."""
    return bool(re.fullmatch(rf"{_PIP} install{_OPTIONS} ray(\[default\])?==[\d.]+", command))


def keeping_ray(command: Located, ray: str, notes: Notes) -> str:
    """The command, with every install of Ray pinned and no uninstall of it."""

    def pinned(install: re.Match[str]) -> str:
        return _REQUIREMENT.sub(lambda found: f"ray{found[1] or found[2] or ''}=={ray}", install[0])

    spared = _UNINSTALL.sub(_sparing_ray, command.text)
    if spared != command.text:
        notes.changed(command.path, "no longer uninstalls Ray.")
    text = _INSTALL.sub(pinned, spared)
    if text != spared:
        notes.changed(command.path, f"now installs Ray {ray}, so that every node has one version.")
    return text


def _sparing_ray(uninstall: re.Match[str]) -> str:
    others = re.sub(r""" ["']?ray(\[[\w,-]*\])?["']?(?= |$)""", "", uninstall[1])
    if others != uninstall[1] and re.fullmatch(_OPTIONS, others):
        return "true"
    return uninstall[0].removesuffix(uninstall[1]) + others
