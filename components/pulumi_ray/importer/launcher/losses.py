"""What a node had under the launcher and lacks here, and the commands that need it."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from pulumi_ray.core.problems import errors
from pulumi_ray.formats.launcher import INITIALIZATION, Launcher
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.node_files import destination, files_read
from pulumi_ray.formats.script import Command, commands_in
from pulumi_ray.importer.launcher import docker, mounts, node_config
from pulumi_ray.importer.notes import Notes
from pulumi_ray.upstream import images


class Tool(NamedTuple):
    programs: str
    installer: str  # matches a command that brings it
    fix: str


_CONDA = Tool(
    "conda mamba micromamba",
    r"(?i:(miniconda|anaconda|miniforge|mambaforge)[^/]*\.sh\b)|micro\.mamba\.pm"
    r"|micromamba-releases|^(?!\w*(conda|mamba) ).* install .*\b(conda|micromamba)\b",
    "Install its packages with pip or apt-get instead.",
)
_YUM = Tool("yum dnf amazon-linux-extras", r"^apt.* install .*\bdnf\b", "Use apt-get instead.")
# Plain Ubuntu lacks these. The default image for GPUs may have them.
_EXTRAS = (
    Tool("aws", r"awscli|aws-cli", "Add awscli under pip."),
    Tool("docker", r"docker\.(io|com)| install .*\bdocker", "Install docker.io before it."),
    Tool("gcc g++ make", r" install .*\b(build-essential|gcc|g\+\+|make)", "Install that first."),
    Tool("uv", r"astral\.sh| install .*\buv\b", "Add uv under pip."),
)
_PYTHON_FOLDER = re.compile(
    r"/((ana|mini)conda\d?|miniforge3?|mambaforge|opt/(conda|pytorch|tensorflow))(/|$)"
)
_MAKES_ENVIRONMENT = re.compile(r"\b(venv|virtualenv|uv sync|poetry install)( |$)")
_FETCH_IT = "Name it under files, or fetch it in an earlier setup command."
_SYSTEM_FOLDERS = ("/", "/etc", "/home", "/mnt", "/opt", "/root", "/srv", "/tmp", "/usr", "/var")
# These succeed whether or not the paths that they name exist, or only ask.
_NEED_NO_FILE = ("[", "[[", "echo", "export", "mkdir", "printf", "rm", "stat", "test", "touch")
_FETCH_NO_FILE = (*_NEED_NO_FILE, "apt", "apt-get", "true")
_VOLUME = re.compile(r"(?:-v|--volume)[ =]([^\s:]+):(/[^\s:]*)")
_BEFORE_A_PATH = ("cd", "pushd", "source", "bash", "sh", "cp", "-e", "-r", "-C")


@dataclass
class Losses:
    launcher: Launcher
    node: Located
    is_head: bool
    notes: Notes
    _earlier: list[str] = field(default_factory=list)
    _kept: list[str] = field(default_factory=list)
    _fetched: list[str] = field(default_factory=list)

    @property
    def keeps_container(self) -> bool:
        return bool(docker.kept_image(self.launcher, self.node, self.is_head))

    def record(self, command: Command) -> None:
        """What a command installs is there for the later ones."""
        self._earlier.append(command.text)

    def image_of(self, given: Located) -> str | None:
        """The image that a command ran on, in words, if the node no longer has it."""
        if self.keeps_container:
            return None
        if self._container and INITIALIZATION not in given.path:
            return f"the dropped Docker image {self._container}"
        if node_config.image(self._config):
            return None
        if self._config.at("LaunchTemplate"):
            return "the AMI of the dropped LaunchTemplate"
        return "the AMI that Ray picks, which is not our default"

    def has_environment(self, activation: Command) -> bool:
        """Whether an earlier command can have made what this one activates."""
        is_virtual = "bin/activate" in activation.text and any(
            map(_MAKES_ENVIRONMENT.search, self._earlier)
        )
        return is_virtual or self._has(_CONDA)

    def rules_out(self, command: Command, given: Located) -> bool:
        """Reports a package manager that only the old image had."""
        for tool in (_CONDA,) if node_config.image(self._config) else (_CONDA, _YUM):
            if (image := self.image_of(given)) and self._lacks(tool, command):
                message = f"is left without its `{command.program}` command, which needs {image}."
                fix = f"{tool.fix} Or set image to an AMI that has it."
                self._report(given, message, fix, not command.is_guarded)
                return True
        return False

    def link(self, given: Located) -> None:
        """Reports each dropped thing that a kept command needs."""
        folder = self._home
        for command in commands_in(given.text):
            self._link_tools(command, given)
            if target := destination(command):
                self._fetched.append(self._absolute(target, folder))
            paths = list(self._paths(command, folder))
            for path in paths if command.program not in _NEED_NO_FILE else ():
                self._link_path(path, given, not command.is_guarded)
            if command.program in ("cd", "pushd"):
                folder = paths[-1] if paths else self._home
        self._link_absent_files(given)
        self._kept.append(given.text)
        if self.is_head and "s3://" in given.text and not node_config.profile(self._config):
            message = "names an S3 bucket, which only Ray's default role let the head read."
            self.notes.warning(given.path, message, "Name it under iam.s3_read or iam.s3_write.")

    def link_value(self, value: Located) -> None:
        """The same for a flag or a variable, which may never be read."""
        for path in re.findall(r"(?<![^:=])[/~][^:]*", value.text):
            self._link_path(self._absolute(path, self._home), value, is_sure=False)

    def _link_tools(self, command: Command, given: Located) -> None:
        image = None if node_config.image(self._config) else self.image_of(given)
        for tool in (each for each in _EXTRAS if image and self._lacks(each, command)):
            has_gpu = re.match(r"(gr?|p)\d", self._config.at("InstanceType").text)
            message = f"runs {command.program}, which came with {image}."
            self._report(given, message, tool.fix, not (command.is_guarded or has_gpu))

    def _link_absent_files(self, given: Located) -> None:
        """A new node's home is empty, until a command that may fetch something has run."""
        first = next(commands_in(given.text), None)
        earlier = (each for text in self._kept for each in commands_in(text))
        is_bare = all(each.installs_with_pip or each.program in _FETCH_NO_FILE for each in earlier)
        is_told = any(each.path == given.path for each in errors(self.notes.problems))
        if not (first and is_bare and self.image_of(given)) or first.is_guarded or is_told:
            return
        for path in files_read(" ".join(word.raw for word in first.words)):
            is_named = any(posixpath.basename(path) in text for text in self._kept if path != ".")
            whole = self._absolute(path, self._home)
            if self._is_uploaded(whole) or not _is_within(whole, self._home):
                continue
            if not (is_named or "$" in path.removeprefix("$HOME")):
                message = f"reads {path}, and nothing puts it on a new node."
                self.notes.fault(given.path, message, _FETCH_IT, "local-path")

    def _link_path(self, path: str, given: Located, is_sure: bool) -> None:
        if self._is_uploaded(path) or any(_is_within(path, each) for each in self._fetched):
            return
        shared = (*_SYSTEM_FOLDERS, self._home)
        for name, source in self.launcher.mounts.items():
            mount = self._absolute(name, self._home)
            if mounts.is_kept(source):
                continue
            holds_it = _is_within(mount, path) and path not in shared
            if holds_it or (_is_within(path, mount) and not path.startswith(f"{self._home}/.bash")):
                message = f"needs {name}, which only the dropped file_mounts put there."
                is_its_own = _is_within(path, mount) and mount not in shared
                self._report(given, message, _FETCH_IT, is_sure and is_its_own)
                return
        in_home = self._container and _is_within(path, images.HOME) and self._home != images.HOME
        folder = _PYTHON_FOLDER.search(path) if not self._has(_CONDA) else None
        if (image := self.image_of(given)) and (folder or in_home):
            message = f"needs {path[: folder.end(1)] if folder else images.HOME}, from {image}."
            fix = "Call pip and python by name alone, and keep files under ~."
            self._report(given, message, fix, is_sure)
        elif maker := self._dropped_maker(path, given):
            fix = "Make it in an earlier setup command."
            self.notes.warning(given.path, f"uses {path}, which may have come from {maker}.", fix)

    def _dropped_maker(self, path: str, given: Located) -> str | None:
        options = " ".join(each.text for part in self.launcher.run_options for each in part.items)
        for source, target in _VOLUME.findall(options) if INITIALIZATION not in given.path else ():
            if source != target and _is_within(path, target):
                return f"the dropped Docker volume {source}:{target}"
        named = re.findall(r"(?<![\w:/!.-])/[\w./-]+", self._config.at("UserData").text)
        folders = {posixpath.normpath(each) for each in named} - {*_SYSTEM_FOLDERS, self._home}
        return "the dropped UserData" if any(_is_within(path, each) for each in folders) else None

    def _paths(self, command: Command, folder: str) -> Iterator[str]:
        """The words that may be paths. A bare name, such as a package's, is seldom one."""
        texts = [word.text for word in command.call]
        for before, text in zip(["", *texts], texts, strict=False):
            text = re.sub(r"^(--?[\w-]+=|[^/]*file://)|\[[\w,-]*\]$", "", text)
            is_path = re.search("[/.~]", text) or before in _BEFORE_A_PATH
            if is_path and not re.search("://|[=<>~]=|^-", text):
                yield self._absolute(text, folder)
            if re.search(r"^git@|ssh://", text):
                yield f"{self._home}/.ssh"  # for its key

    def _absolute(self, path: str, folder: str) -> str:
        path = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: self._home, path)
        return posixpath.normpath(posixpath.join(folder, path))

    def _is_uploaded(self, path: str) -> bool:
        kept = (name for name, source in self.launcher.mounts.items() if mounts.is_kept(source))
        return any(_is_within(path, self._absolute(name, self._home)) for name in kept)

    def _has(self, tool: Tool) -> bool:
        return any(re.search(tool.installer, text) for text in self._earlier)

    def _lacks(self, tool: Tool, command: Command) -> bool:
        return command.program in tool.programs.split() and not self._has(tool)

    def _report(self, given: Located, message: str, fix: str, is_sure: bool) -> None:
        (self.notes.fault if is_sure else self.notes.warning)(given.path, message, fix)

    @property
    def _config(self) -> Located:
        return self.node.at("node_config")

    @property
    def _container(self) -> str:
        return docker.image_of(self.launcher, self.node, self.is_head).text

    @property
    def _home(self) -> str:
        return self.launcher.home


def _is_within(path: str, folder: str) -> bool:
    return PurePosixPath(path).is_relative_to(folder)
