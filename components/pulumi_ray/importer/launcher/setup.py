"""A launcher's commands, made into setup commands that can run on our nodes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from pulumi_ray.formats.blocking import blocking_command
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.script import Command, commands_in, has_open_quote, without_heredoc_data
from pulumi_ray.formats.shell import Word
from pulumi_ray.importer.launcher.editing import edited, removed
from pulumi_ray.importer.launcher.installs import installs_only_ray, keeping_ray
from pulumi_ray.importer.launcher.losses import Losses
from pulumi_ray.importer.notes import Notes

_CONTROLS_RAY = re.compile(r"(?<![\w.-])ray(\.scripts\.scripts)?( --\S+)* (?P<verb>stop|start)\b")
# The head's agent is a Python process with "ray" in its command line.
_KILLS_RAY = re.compile(
    r"(pkill|killall|kill .*\b(pgrep|pidof)) .*(?<![\w-])(ray(let)?|gcs_server|python3?)\b"
)
_NEEDS_RAY = re.compile(
    r"(ray (job \w+|status|list|memory)|serve (run|deploy|start|status))\b(?!.* (--address|--help))"
)
_REBOOTS = re.compile(r"(systemctl )?(reboot|poweroff|halt)( |$)|shutdown .*\bnow\b")
_SYSTEM_PYTHON = re.compile(r"(?:/usr(?:/local)?)?/bin/(pip|python)[\d.]*|(pip|python)3\.\d+")
_BUILDS_RAY = re.compile(r"\bray/python\b.*(setup\.py|pip3? install)|install .*\bray/python\b")
_RAY_WHEEL = re.compile(r"(?<![\w-])ray-\d[\w.+-]*\.whl")
_OLD_BOTO = re.compile(r"boto(3|core)(==|<=?)1\.\d(\.[\d*]+)?")
_ACTIVATION = re.compile(
    r"(conda|(micro)?mamba) (activate|deactivate|init)\b|eval .*\b(conda|(micro)?mamba) shell\b"
    r"|(source|\.) (\S*/)?((de)?activate|conda\.sh)( |$)"
)
_OTHER_PYTHON = re.compile(
    r"\b(conda|(micro)?mamba) +(activate|create|env|install|init)\b|\bsource +activate\b"
    r"|/activate\b|PATH=\S*(conda|forge)\w*/"
)
# Each command has a shell of its own, so these do nothing that lasts.
_IDLE = ("true", ":", ".", "[", "cd", "export", "sleep", "source", "ulimit", "which")


@dataclass
class Setup:
    """One node's commands, which are added in the order in which they run."""

    ray: str
    losses: Losses
    notes: Notes
    commands: list[str] = field(default_factory=list)

    def add(self, given: Located) -> bool:
        """Whether the command has any work left to do, and so is kept."""
        if not isinstance(given.value, str):
            self.notes.dropped(given.path, "was not read as a command's text.")
            return False
        text = given.text
        for step in (
            self._quote_bounds,  # first, since it reads the command as it was given
            self._leave_ray_running,
            self._install_beside_ray,
            self._fit_the_image,
            self._answer_prompts,
        ):
            text = edited(text, partial(step, given=given))
        text = keeping_ray(Located(text, given.path), self.ray, self.notes)
        if selects_python := bool(_OTHER_PYTHON.search(text)):
            message = "Ray does not run in this environment, and will not see its packages."
            self.notes.warning(given.path, message, "Name those that tasks need under pip.")
        left = [each for each in commands_in(text) if not installs_only_ray(each.text)]
        is_cut = text != given.text or len(left) < len(list(commands_in(text)))
        if not text.strip() or ((is_cut or selects_python) and all(map(_is_idle, left))):
            return False
        self._report_what_cannot_run(text, given)
        self.losses.link(Located(text, given.path))
        self.commands.append(text)
        return True

    def _report_what_cannot_run(self, text: str, given: Located) -> None:
        if has_open_quote(text):
            message = "a quote in this command is never closed."
            self.notes.fault(given.path, message, "Close it.", "setup-command")
        if blocker := blocking_command(without_heredoc_data(text)):
            message = f"`{blocker}` never ends, so Ray would never start."
            fix = "Run it as `nohup ... >log 2>&1 &`, or as a service."
            self.notes.fault(given.path, message, fix, "setup-command")
        if _BUILDS_RAY.search(text):
            message = "builds Ray from its source, over the one that ray_version installs."
            self.notes.fault(given.path, message, "Remove the build, or put it in an AMI.")
        for command in commands_in(text) if not blocker else ():
            report = self.notes.warning if command.is_guarded else self.notes.fault
            if found := _NEEDS_RAY.match(command.text):
                message = f"`{found[0]}` needs a running Ray, which starts after the setup."
                report(given.path, message, "Run it once the cluster is up, as a job.")
            elif _REBOOTS.match(command.text):
                message = f"`{command.program}` ends the setup before Ray has started."
                report(given.path, message, "Put what needs a restart in an AMI.")

    def _quote_bounds(self, command: Command, given: Located) -> Mapping[Word, str]:
        quote = '"' if "c '" in given.text else "'"  # inside `bash -c '...'` it takes the other
        edits = {}
        for word, bound in command.unquoted_bounds(given.text):
            whole = word._replace(raw=word.raw + bound)
            self.notes.changed(given.path, f"quotes {whole.text}, which the shell would cut.")
            edits[whole] = quote + whole.text + quote
        return edits

    def _leave_ray_running(self, command: Command, given: Located) -> Mapping[Word, str]:
        found = _CONTROLS_RAY.search(command.text)
        if found and command.program not in ("echo", "printf", "grep", "sed"):
            self.notes.dropped(given.path, f"`ray {found['verb']}`: a service runs Ray here.")
            if re.search(r"[;&\n]\s*\w", command.text):
                message = f"is left without all that `{command.program}` ran beside it."
                self.notes.fault(given.path, message, f"Remove `{found[0]}`, and import again.")
        elif _KILLS_RAY.match(command.text):
            self.notes.dropped(given.path, f"`{command.program}`, which would end the node's Ray.")
        else:
            return {}
        return removed(command)

    def _install_beside_ray(self, command: Command, given: Located) -> Mapping[Word, str]:
        wheels = [word for word in command.words if _RAY_WHEEL.search(word.text)]
        if wheels:
            self.notes.dropped(given.path, "a wheel of Ray, which comes from ray_version here.")
        if not command.installs_with_pip:
            return removed(command) if wheels else {}
        edits = {word: _as_requirement(word, self.ray) for word in wheels}
        for word in command.call:
            if word.text == "--user":
                how = "has no --user, which pip refuses in Ray's virtual environment."
                self.notes.changed(given.path, how)
                edits[word] = ""
            elif _OLD_BOTO.fullmatch(word.text):
                how = f"no longer pins {word.text}, which cannot use IMDSv2."
                self.notes.changed(given.path, how)
                edits[word] = re.split("[=<]", word.text)[0]
        program = command.call[0]
        if other := _SYSTEM_PYTHON.fullmatch(program.text):
            self.notes.changed(given.path, f"installs into Ray's Python, not with {program.text}.")
            edits[program] = f"{other[1] or other[2]}3"
        if command.sudo and (other or "/" not in program.text):
            self.notes.changed(given.path, "runs pip without sudo, which would miss Ray's Python.")
            edits |= dict.fromkeys(command.sudo, "")
        return edits

    def _fit_the_image(self, command: Command, given: Located) -> Mapping[Word, str]:
        self.losses.record(command)
        image = self.losses.image_of(given)
        if _ACTIVATION.match(command.text):
            if image and not self.losses.has_environment(command):
                message = f"`{command.text}` is left out, since it needs {image}."
                fix = "Name under pip the packages that tasks used from that environment."
                self.notes.warning(given.path, message, fix)
                return removed(command)
        elif self.losses.rules_out(command, given):
            return removed(command)
        elif command.program in ("apt", "apt-get") and not command.sudo and image:
            self.notes.changed(given.path, f"runs {command.program} with sudo.")
            return {command.words[0]: f"sudo {command.words[0].raw}"}
        return {}

    def _answer_prompts(self, command: Command, given: Located) -> Mapping[Word, str]:
        if not (asking := command.prompting):
            return {}
        self.notes.changed(given.path, f"gives `{asking}` a -y, since nobody can answer it.")
        return {command.words[-1]: f"{command.words[-1].raw} -y"}


def _as_requirement(wheel: Word, ray: str) -> str:
    extras = re.search(r"\[[\w,-]+\]", wheel.text)
    return f"ray{extras[0] if extras else ''}=={ray}"


def _is_idle(command: Command) -> bool:
    return command.program in _IDLE or bool(_ACTIVATION.match(command.text))
