"""Rules for values that a launcher file must not hold: credentials, dates and placeholders."""

import re
from collections.abc import Iterator

from pulumi_ray.core import templates
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.core.yaml_dialects import Date
from pulumi_ray.core.yaml_reader import as_written
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.script import without_heredoc_data
from pulumi_ray.rules.shared import certain_credentials, likely_credential

# It also matches inside quotes and here-documents, as in `echo 'export TOKEN=...' >> ~/.bashrc`.
_ASSIGNMENT = re.compile(
    r"""(?: (?<![\w-]) (?P<name>[A-Za-z_]\w*) (?:=|[ ]=[ ])
        | (?:configure[ ]set[ ]|[ ]--) (?P<option>\w[\w-]*) [ =](?!-)
        | wandb[ ]login[ ](?!-) )
    (?= \\?["']? (?P<value>[^\s"';&|`\\]*) )""",
    re.VERBOSE,
)
_WORD = re.compile(r"""[^\s"';&|=]+""")
_EXPOSED_IN = "Ray's logs and the cluster YAML on the head"
_USE_SECRET_STORE = "Keep it in a secret store, and fetch it with the node's role."


@rule("env-credential", Launcher)
def credential_in_command(launcher: Launcher) -> Iterator[Problem]:
    """No command, Docker option or user data holds a credential. Ray logs them all."""
    certain = list(certain_credentials(launcher.root, _EXPOSED_IN, _USE_SECRET_STORE))
    yield from certain
    # The first setup command of a rendered file writes `env`, whose values have their own rule.
    commands = [
        command
        for command in launcher.commands
        if not (launcher.is_rendered_by_us and command.path[-1] == 0)
    ]
    options = [option for options in launcher.run_options for option in options.items]
    user_data = [config.at("UserData") for config in launcher.node_configs.values()]
    for script in (*commands, *options, *user_data):
        if not any(problem.path == script.path for problem in certain):
            yield from list(_assigned_credentials(script)) or _bare_credentials(script)
    for name, entry in launcher.root.at("provider", "aws_credentials").entries.items():
        fix = "Remove aws_credentials: boto3 finds yours, and the head has its role."
        yield from likely_credential(entry.path, str(name), entry.text, _EXPOSED_IN, fix)


def _assigned_credentials(script: Located) -> Iterator[Problem]:
    for match in _ASSIGNMENT.finditer(script.text):
        name = match["name"] or (match["option"] or "WANDB_API_KEY").replace("-", "_")
        yield from likely_credential(
            script.path, name, match["value"], _EXPOSED_IN, _USE_SECRET_STORE
        )


def _bare_credentials(script: Located) -> Iterator[Problem]:
    for word in _WORD.findall(script.text):
        yield from likely_credential(
            script.path, "A word here", word, _EXPOSED_IN, _USE_SECRET_STORE
        )


@rule("value-unquoted", Launcher)
def unquoted_date(launcher: Launcher) -> Iterator[Problem]:
    """Ray turns its configuration into JSON, and stops at a date."""
    for path, _, value in as_written(launcher.root.value):
        if isinstance(value, Date):
            message = f"Ray reads {value} as a date, and fails when it turns that into JSON."
            yield error(path, message, f'Put it in quotes: "{value}".')


@rule("template-unfilled", Launcher)
def placeholder_in_command(launcher: Launcher) -> Iterator[Problem]:
    """Ray fills in no `{{ name }}` in a command or in `file_mounts`."""
    if launcher.is_rendered_by_us:
        return
    for field in (*launcher.commands, *launcher.mounts.values()):
        if placeholder := templates.jinja_variable(without_heredoc_data(field.text)):
            fix = "Render the file first, or write the value."
            yield warning(field.path, placeholder.message, fix)
