"""Copies a launcher's command, without its own install, start and stop of Ray."""

import re

from pulumi_ray.formats.located import Located
from pulumi_ray.formats.pip import installs_in
from pulumi_ray.formats.script import Command, commands_in
from pulumi_ray.formats.shell import Word, join_continuations
from pulumi_ray.importer.notes import Notes

_STARTS_OR_STOPS_RAY = re.compile(r"(?<![\w.-])ray(\.scripts\.scripts)?( --\S+)* (stop|start)\b")
# The head's agent is a Python process with "ray" in its command line.
_KILLS_RAY = re.compile(
    r"(pkill|killall|kill .*\b(pgrep|pidof)) .*(?<![\w-])(ray(let)?|gcs_server|python3?)\b"
)
_RAY_REQUIREMENT = re.compile(
    r"(?:(?i:ray)|(?:\S*/)?ray-\d[\w.+-]*\.whl) *(?P<extras>\[[\w, -]*\])? *(?:[=<>~!@].*)?"
)
_PIP = r"(?:python[\d.]* -m |uv )?pip[\d.]*"
_INSTALLS_ONLY_RAY = re.compile(rf"{_PIP} install( -[\w-]+)* ray(\[default\])?==[\d.]+( -[\w-]+)*")
# Each command has a shell of its own, so these do nothing that lasts.
NO_LASTING_EFFECT = re.compile(
    r"(true|:|\.|\[|cd|export|sleep|source|ulimit|which|conda activate)( |$)"
)

Edits = dict[Word, str]


def copy_command(original: Located, ray_version: str, notes: Notes) -> str | None:
    """Returns the command as a setup command, or None if it has nothing left to do."""
    script = join_continuations(original.text)
    edits: Edits = {}
    for command in commands_in(script):
        edits |= _remove_start_or_stop(command, original, notes)
        edits |= _remove_uninstall(command, original, notes)
        edits |= _pin_install(command, script, ray_version, original, notes)
    text = _apply(edits, script) if edits else original.text

    commands = [command.text for command in commands_in(text)]
    others = [command for command in commands if not _INSTALLS_ONLY_RAY.fullmatch(command)]
    if (edits or others != commands) and all(map(NO_LASTING_EFFECT.match, others)):
        if others != commands:
            notes.changed(original.path, f"Ray {ray_version} is now installed by ray_version.")
        return None
    arguments = (word for install in installs_in(text) for word in install.arguments)
    if any(_pinned(word.text, ray_version) != word.text for word in arguments):
        message = f"This command may install another version of Ray than {ray_version}."
        notes.error(original.path, message, "Remove Ray from it, and import again.")
    return text or None


def _remove_start_or_stop(command: Command, original: Located, notes: Notes) -> Edits:
    match = _STARTS_OR_STOPS_RAY.search(command.text)
    if match and command.program not in ("echo", "printf", "grep", "sed"):
        notes.dropped(original.path, f"`{match[0]}` is removed, since a service runs Ray.")
        if re.search(r"[;&\n]\s*\w", command.text):
            message = f"Everything that `{command.program}` ran beside `{match[0]}` is lost too."
            notes.error(original.path, message, f"Remove `{match[0]}`, and import again.")
    elif _KILLS_RAY.match(command.text):
        notes.dropped(original.path, f"`{command.program}` is removed, since it would stop Ray.")
    else:
        return {}
    return _replace_with_true(command)


def _remove_uninstall(command: Command, original: Located, notes: Notes) -> Edits:
    if not re.match(rf"{_PIP} uninstall ", command.text):
        return {}
    arguments = command.call[[word.text for word in command.call].index("uninstall") + 1 :]
    packages = [word for word in arguments if not word.text.startswith("-")]
    ray = [word for word in packages if _RAY_REQUIREMENT.fullmatch(word.text)]
    if not ray:
        return {}
    notes.changed(original.path, "The command no longer uninstalls Ray.")
    return _replace_with_true(command) if ray == packages else dict.fromkeys(ray, "")


def _pin_install(
    command: Command, script: str, ray_version: str, original: Located, notes: Notes
) -> Edits:
    """Other packages, or Ray's extras, may be installed in the same command, so it has to stay."""
    if not command.installs_with_pip:
        return {}
    edits, bounds = {}, dict(command.unquoted_bounds(script))
    for word in command.call:
        whole = word._replace(raw=word.raw + bounds.get(word, ""))
        if (pinned := _pinned(whole.text, ray_version)) != whole.text:
            quote = word.raw[0] if word.raw[0] in "'\"" else ""
            edits[whole] = quote + pinned + quote
            text = f"The command now installs Ray {ray_version}, so all nodes have one version."
            notes.changed(original.path, text)
    return edits


def _pinned(argument: str, ray_version: str) -> str:
    ray = _RAY_REQUIREMENT.fullmatch(argument)
    return f"ray{ray['extras'] or ''}=={ray_version}" if ray else argument


def _replace_with_true(command: Command) -> Edits:
    """`true` is valid wherever a command is."""
    return dict.fromkeys(command.words, "") | {command.words[0]: "true"}


def _apply(edits: Edits, script: str) -> str:
    for word in sorted(edits, key=lambda word: word.start, reverse=True):
        before, after = script[: word.start], script[word.end :]
        script = (before + edits[word] if edits[word] else before.rstrip(" ")) + after
    return re.sub(r"\A(true *(&&|;)\s*)+|( *&& *true)+\Z", "", script)
