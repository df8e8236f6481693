"""One stack, run by the real Pulumi CLI in a throwaway copy of the project."""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from sandbox import processes
from sandbox.tools import CHECKOUT

Config = Mapping[str, Any] | str | Path

_SALT = re.compile(r"^encryptionsalt:.*\n?", re.MULTILINE)
_CLUTTER = shutil.ignore_patterns("__pycache__", ".venv", "venv", "node_modules")


class PulumiError(Exception):
    """A command failed. The message holds all that it printed."""


class Stack:
    """`program` is Python source or a folder, with or without a Pulumi.yaml of its own.

    It defaults to stacks/, and `config` to the project's own file for a stack of this name.
    A stack has a backend to itself, unless it stands `beside` another, which it can then refer to.
    """

    def __init__(
        self,
        name: str,
        folder: Path,
        env: Mapping[str, str],
        config: Config | None = None,
        program: str | Path | None = None,
        beside: "Stack | None" = None,
    ) -> None:
        self.name = name
        self.path = folder / "project"
        backend = beside.env["PULUMI_BACKEND_URL"] if beside else folder.as_uri()
        self.env: dict[str, str] = {**env, "PULUMI_BACKEND_URL": backend}
        self.echo = False  # show the output as it comes, in place of returning it
        self._project = project = _copy_project(self.path, program)
        if project["runtime"] not in ("nodejs", "yaml"):
            self.use_virtualenv(Path(sys.prefix))
        self.config_file: Path = (
            self.path / project.get("stackConfigDir", "") / f"Pulumi.{name}.yaml"
        )
        # Set aside, since the CLI rewrites the file when it adds the salt.
        original = folder / self.config_file.name
        if self.config_file.exists():
            self.config_file.rename(original)
        self.run("stack", "init", name)
        self.configure(config if config is not None else original if original.exists() else {})

    def configure(self, config: Config) -> None:
        """Replace the configuration with a stack file, or with what goes under its `config`."""
        if isinstance(config, Mapping):
            whole = dict(config) if "config" in config else {"config": dict(config)}
            text = yaml.safe_dump(whole, sort_keys=False)
        else:
            text = Path(config).read_text(encoding="utf-8")
        salt = "".join(_SALT.findall(self.config_file.read_text(encoding="utf-8")))
        text = _SALT.sub("", text).removesuffix("\n")
        self.config_file.write_text(f"{text}\n{salt}", encoding="utf-8")

    def rename(self, name: str) -> None:
        self.run("stack", "rename", name)
        self.name, self.config_file = name, self.config_file.with_name(f"Pulumi.{name}.yaml")

    def use_virtualenv(self, virtualenv: Path) -> None:
        """Run the program with this one's Python and packages from now on."""
        runtime = {"name": "python", "options": {"virtualenv": str(virtualenv)}}
        text = yaml.safe_dump(self._project | {"runtime": runtime}, sort_keys=False)
        (self.path / "Pulumi.yaml").write_text(text, encoding="utf-8")

    def run(self, *args: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        """Run `pulumi` with these arguments."""
        return self._run(args, check=check, capture=not self.echo)

    def up(self, *args: str) -> str:
        return self.run("up", "--yes", "--skip-preview", *args).stdout

    def preview(self, *args: str) -> str:
        return self.run("preview", *args).stdout

    def destroy(self, *args: str) -> str:
        return self.run("destroy", "--yes", "--skip-preview", *args).stdout

    def changes(self, *args: str) -> list[dict[str, Any]]:
        """The steps of a preview that would do something."""
        steps = self._json("preview", "--json", *args).get("steps", [])
        return [step for step in steps if step["op"] not in ("same", "refresh", "read", "discard")]

    def outputs(self) -> dict[str, Any]:
        """The stack's outputs, with secrets in the clear."""
        return self._json("stack", "output", "--json", "--show-secrets")

    def state(self, *args: str) -> list[dict[str, Any]]:
        """The resources as they are stored, with secrets encrypted unless `--show-secrets`."""
        return list(self._json("stack", "export", *args)["deployment"].get("resources", []))

    def restore(self, resources: list[dict[str, Any]]) -> None:
        """Replace the state with these resources. Their secrets, if any, are in the clear."""
        salt = yaml.safe_load(self.config_file.read_text(encoding="utf-8"))["encryptionsalt"]
        secrets = {"type": "passphrase", "state": {"salt": salt}}
        deployment = {"secrets_providers": secrets, "resources": resources}
        file = self.path.parent / "restored.json"
        file.write_text(json.dumps({"version": 3, "deployment": deployment}), encoding="utf-8")
        self.run("stack", "import", "--file", str(file))

    def _json(self, *args: str) -> dict[str, Any]:
        return dict(json.loads(self._run(args, check=True, capture=True).stdout))

    def _run(
        self, args: tuple[str, ...], *, check: bool, capture: bool
    ) -> subprocess.CompletedProcess[str]:
        argv = ["pulumi", "--non-interactive", *args]
        result = processes.run(argv, cwd=self.path, env=self.env, capture=capture)
        if check and result.returncode:
            raise PulumiError(f"pulumi {' '.join(args)} failed\n{result.stdout}{result.stderr}")
        return result


def _copy_project(target: Path, program: str | Path | None) -> dict[str, Any]:
    if isinstance(program, str) and "\n" not in program and Path(program[:255]).is_dir():
        program = Path(program)
    source = program if isinstance(program, Path) else CHECKOUT / "stacks"
    if (source / "Pulumi.yaml").exists():
        shutil.copytree(source, target, ignore=_CLUTTER)
    else:
        (target / "stacks").mkdir(parents=True)
        shutil.copy(CHECKOUT / "Pulumi.yaml", target)
        if isinstance(program, Path) or source.is_dir():
            shutil.copytree(source, target / "stacks", ignore=_CLUTTER, dirs_exist_ok=True)
        if isinstance(program, str):
            (target / "stacks" / "__main__.py").write_text(program, encoding="utf-8")
    project: dict[str, Any] = yaml.safe_load((target / "Pulumi.yaml").read_text(encoding="utf-8"))
    return project
