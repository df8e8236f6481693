"""Reports copied commands that need something which the old nodes had and the new ones lack.

`check` cannot find these, since the stack file does not say what was dropped.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pulumi_ray.formats.launcher import INITIALIZATION, Launcher
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.script import Command, commands_in
from pulumi_ray.formats.shell import join_continuations, text_of
from pulumi_ray.importer.launcher import docker, node_config
from pulumi_ray.importer.notes import Notes
from pulumi_ray.upstream import images


class Tool(NamedTuple):
    use: str  # matches a command that needs the tool
    installer: str  # matches a command that installs it


_CONDA = Tool(
    r"^(conda|mamba|micromamba)\b|^(source|\.) activate\b"
    r"|/((ana|mini)conda\d?|miniforge3?|mambaforge|opt/(conda|pytorch|tensorflow))/",
    r"(?i:(conda|forge)[^/]*\.sh\b)|micro\.mamba\.pm|micromamba-releases",
)
# Ray's default AMI has these, and plain Ubuntu does not.
_AMI_TOOLS = (
    Tool(r"^(yum|dnf|amazon-linux-extras)\b", r"^apt.* install .*\bdnf\b"),
    Tool(r"^aws\b", r"awscli|aws-cli"),
    Tool(r"^docker\b", r"docker\.(io|com)| install .*\bdocker"),
    Tool(r"^(gcc|g\+\+|make)(?!\S)", r" install .*\b(build-essential|gcc|g\+\+|make)"),
    Tool(r"^mount\b.* -t ?lustre\b", r"lustre-client"),
    Tool(r"^mount\b.* -t ?efs\b", r"efs-utils"),
    Tool(r"^mount\b.* -t ?nfs4?\b", r"nfs-common|efs-utils"),
    Tool(r"^uv\b", r"astral\.sh| install .*\buv\b"),
)
_OTHER_PYTHON = re.compile(r"(?:/usr(?:/local)?)?/bin/(pip|python)[\d.]*|(pip|python)3\.\d+")
_ACTIVATES_ENVIRONMENT = re.compile(r"(conda|mamba|source) +activate\b|/activate\b")
_INSTALLS_IN_ENVIRONMENT = re.compile(r"(conda|mamba) +install\b|env[\w.-]*/(\S*/)?bin/pip")
_BUILDS_RAY = re.compile(r"\bray/python\b.*(setup\.py|pip3? install)|install .*\bray/python\b")
_MAY_BE_SKIPPED = re.compile(r"\|\||(?<![\w/.-])(if|which|command -v|test|\[\[?) ")


def report_missing_dependencies(
    setup: Sequence[Located], launcher: Launcher, node: Located, is_head: bool, notes: Notes
) -> None:
    """`setup` holds a node's new setup commands, each with the path of its original."""
    in_container = bool(docker.kept_image(launcher, node, is_head))
    container = docker.original_image(launcher, node, is_head).text
    config = node.at("node_config")
    installed: set[Tool] = set()
    for script in setup:
        # In an image, the environment of conda may be the one that Ray runs in.
        installs_elsewhere = not in_container and _INSTALLS_IN_ENVIRONMENT.search(script.text)
        if installs_elsewhere or _ACTIVATES_ENVIRONMENT.search(script.text):
            text = "Ray will not see the packages of this environment. List them under pip."
            notes.changed(script.path, text)
        if _BUILDS_RAY.search(script.text):
            message = "This command builds Ray from source, over the one that ray_version installs."
            notes.error(script.path, message, "Remove the build, or put it in an image.")
        ran_in = "" if INITIALIZATION in script.path else container
        for command in commands_in(script.text):
            installed |= {t for t in (_CONDA, *_AMI_TOOLS) if re.search(t.installer, command.text)}
            problems: list[tuple[str, str]] = []
            if not in_container:
                problems += _wrong_python(command)
                problems += _dropped_image(command, ran_in, config, installed)
            if is_head and "s3://" in command.text and not node_config.profile(config):
                message = "The head could read this S3 bucket only through Ray's default role."
                problems.append((message, "List the bucket under iam.s3_read or iam.s3_write."))
            if problems and _may_be_skipped(command, script.text):
                notes.changed(script.path, " ".join(problems[0]))
            elif problems:
                notes.error(script.path, *problems[0])


def _wrong_python(command: Command) -> Iterator[tuple[str, str]]:
    if not command.installs_with_pip:
        return
    words = [word.text for word in command.words]
    if "--user" in words:
        yield (
            "pip refuses --user in the virtual environment that Ray now runs in.",
            "Remove --user.",
        )
    elif "sudo" in words or _OTHER_PYTHON.fullmatch(command.call[0].text):
        message = "This command installs outside the virtual environment that Ray now runs in."
        yield message, "Run plain `pip install` without sudo, or list the packages under pip."


def _dropped_image(
    command: Command, container: str, config: Located, installed: set[Tool]
) -> Iterator[tuple[str, str]]:
    has_own_ami = bool(node_config.image(config))
    if has_own_ami and not container:
        return
    image = f"the dropped Docker image {container}" if container else "the AMI that Ray launched"
    fix = "Edit the command, install what it needs earlier, or set image or container."
    call = text_of(command.call)
    for tool in [_CONDA] if has_own_ami else [_CONDA, *_AMI_TOOLS]:
        if tool not in installed and (use := re.search(tool.use, call)):
            yield f"This command needs `{use[0]}`, which came with {image}.", fix
    if container and f"{images.HOME}/" in call:
        yield f"This command needs {images.HOME}, which came with {image}.", fix
    if command.program in ("apt", "apt-get") and command.words[0].text != "sudo":
        yield "This command needs root, and setup commands run as ssh_user.", "Put sudo before it."


def _may_be_skipped(command: Command, script: str) -> bool:
    """Whether the command's line may skip the command, or succeed although the command fails."""
    script, start = join_continuations(script), command.words[0].start
    end = script.find("\n", start)
    line = script[script.rfind("\n", 0, start) + 1 : end if end >= 0 else None]
    return bool(_MAY_BE_SKIPPED.search(line))
