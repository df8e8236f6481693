"""A rule for credentials that are written out in a launcher's commands. No finding quotes one."""

import re
from collections.abc import Iterator

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import Located
from pulumi_ray.rules.credentials import certain_credentials, plain_credential

# Also inside quotes and here-documents, as in `echo 'export TOKEN=...' >> ~/.bashrc`.
_SETTING = re.compile(
    r"""(?: (?<![\w-]) (?P<name>[A-Za-z_]\w*) (?:=|[ ]=[ ])
        | (?:configure[ ]set[ ]|[ ]--) (?P<option>\w[\w-]*) [ =](?!-)
        | wandb[ ]login[ ](?!-) )
    (?= \\?["']? (?P<value>[^\s"';&|`\\]*) )""",
    re.VERBOSE,
)
_WORD = re.compile(r"""[^\s"';&|=]+""")


@rule("env-credential", Launcher)
def credential_in_command(launcher: Launcher) -> Iterator[Problem]:
    """No command, Docker option or user data holds a credential. Ray logs them all."""
    readers = "Ray's logs and the cluster YAML on the head"
    fix = "Keep it in a secret store, and fetch it with the node's role."
    certain = list(certain_credentials(launcher.root, readers, fix))
    yield from certain
    options = [each for options in launcher.run_options for each in options.items]
    user_data = [each.at("UserData") for each in launcher.node_configs.values()]
    # The first setup command of our own YAML writes `env`, whose values are judged one by one.
    commands = [
        c for c in launcher.commands if not (launcher.is_rendered_by_us and c.path[-1] == 0)
    ]
    for part in (*commands, *options, *user_data):
        if any(problem.path == part.path for problem in certain):
            continue
        named = [
            problem
            for found in _SETTING.finditer(part.text)
            for problem in plain_credential(part.path, _name(found), found["value"], readers, fix)
        ]
        yield from named or _bare(part, readers, fix)
    for name, part in launcher.root.at("provider", "aws_credentials").entries.items():
        use_role = "Remove aws_credentials: boto3 finds yours, and the head has its role."
        yield from plain_credential(part.path, str(name), part.text, readers, use_role)


def _name(found: re.Match[str]) -> str:
    return found["name"] or (found["option"] or "WANDB_API_KEY").replace("-", "_")


def _bare(part: Located, readers: str, fix: str) -> Iterator[Problem]:
    for word in _WORD.findall(part.text):
        yield from plain_credential(part.path, "a word of this", word, readers, fix)
