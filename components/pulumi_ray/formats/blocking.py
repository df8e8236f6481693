"""Finds commands that are known never to return."""

import re
from contextlib import suppress

from pulumi_ray.formats import shell

# What may stand before a program's name.
_PREFIX = r"((sudo|exec|nohup|then|do|\{|\w+=\S*|(\S*/)?(ba)?sh -\w*c( --)?) )*(\S*/)?"
_NEVER_RETURNS = (
    r"sleep (inf|infinity|\d{5,}s?|\d+[hd])",
    r"tail (-\w*[fF]|--follow)",
    r"sshd( \S+)* -D",
    r"jupyter[ -](lab|notebook|server)(?= --(?!generate|version|help)|$)",
    r"tensorboard --logdir",
    r"python[\d.]* -m (http\.server|jupyterlab|notebook|vllm\.entrypoints\.[\w.]*api_server)",
    r"(vllm serve|mlflow (server|ui)|streamlit run|uvicorn(?= [\w.]+:))(?!.* --help)",
    r"serve run(?!.* --(non-blocking|help))",
)
_COMMAND = re.compile(rf"{_PREFIX}(?P<command>{'|'.join(_NEVER_RETURNS)})(?![\w.])")
_LOOP = re.compile(rf"{_PREFIX}(?P<command>while (true|:))$")


def blocking_command(script: str) -> str | None:
    """Returns the start of the first command that the script would wait on for ever."""
    with suppress(shell.ShellSyntaxError):
        loop = None
        for words in shell.commands(script):
            text = shell.text_of(words)
            loop = None if re.search(r"\b(break|exit)\b", text) else loop or _LOOP.match(text)
            match = loop if text == "done" else _COMMAND.match(text)
            if match and not shell.in_background(words[0], script):
                return match["command"]
    return None
