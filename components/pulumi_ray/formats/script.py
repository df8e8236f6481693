"""Finds the commands that a node's script runs, also inside `bash -c`."""

import bisect
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from pulumi_ray.formats import shell
from pulumi_ray.formats.shell import Word

_SHELL = re.compile(r"(.*/)?((ba|da|z)?sh|su|sg|runuser|flock|script)|\$\{?SHELL\}?")
_KEYWORD = re.compile(r"if|then|elif|else|fi|while|until|do|done|[!{}]")
_WRAPPER = re.compile(
    r"sudo|env|exec|nohup|time|timeout|nice|xargs|-[\w-]+|\d+[smh]?|\w+=.*", re.DOTALL
)
_HEREDOC_START = re.compile(
    r"""(?P<shell>(?<![\w.])(?:ba)?sh(?: +-\w+)* *)?(?<!<)<<-? *["'\\]?(?P<delimiter>\w+)[^\n]*\n"""
)
_HEREDOC_END = re.compile(r"^\t*(\w+)$", re.MULTILINE)
# An open quote may be text in a here-document, or come from a substitution that does not parse.
_UNCERTAIN_QUOTING = re.compile(r"""<<|\$'|"[^"]*\$\(""")
_PROMPTING = re.compile(
    r"(?:python[\d.]* -m )?(?P<command>(?:apt|apt-get|yum|dnf)(?: -\S+)* "
    r"(?:install|(?:dist-|full-)?upgrade|remove)"
    r"|(?:conda|mamba) (?:install|create|update|remove)|pip3? uninstall)\b"
)
_ASSUMES_YES = re.compile(r" -[a-z]*(y|qq)|\byes\b|_yes\b|--assumeyes|-q=2", re.IGNORECASE)
_PIP_INSTALL = re.compile(r"(python[\d.]* -m |uv )?pip[\d.]*( -\S+)* install\b")
_VERSION_BOUND = re.compile(r"[<>]=?\d[\w.*]*(,[<>=!]+[\w.*]+)*(?![\w/-])")
_LOG_FILE = re.compile(r">\d+\.[a-z]{3}")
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
_BLOCKING = re.compile(rf"{_PREFIX}(?P<command>{'|'.join(_NEVER_RETURNS)})(?![\w.])")
_ENDLESS_LOOP = re.compile(rf"{_PREFIX}(?P<command>while (true|:))$")


class Command(NamedTuple):
    """A simple command, without the keyword that may stand before it."""

    words: list[Word]

    @property
    def call(self) -> list[Word]:
        """The program and its arguments, without `sudo`, variables and the like before them."""
        for index, word in enumerate(self.words):
            is_user = index and self.words[index - 1].text == "-u"
            if not (is_user or _WRAPPER.fullmatch(word.text)):
                return self.words[index:]
        return self.words[-1:]

    @property
    def program(self) -> str:
        return self.call[0].text.rpartition("/")[2]

    @property
    def text(self) -> str:
        """The call without its quotes, and without the program's folder."""
        return " ".join([self.program, *(word.text for word in self.call[1:])])

    @property
    def installs_with_pip(self) -> bool:
        return bool(_PIP_INSTALL.match(self.text))

    @property
    def prompting(self) -> str | None:
        """The program and its verb, if the command may ask for confirmation."""
        match = _PROMPTING.match(self.text)
        if match and not _ASSUMES_YES.search(shell.text_of(self.words)):
            return match["command"]
        return None

    def unquoted_bounds(self, script: str) -> Iterator[tuple[Word, str]]:
        """Yields each requirement like numpy<2, which to the shell is a word and a redirection."""
        if not self.installs_with_pip:
            return
        for word in self.call:
            bound = _VERSION_BOUND.match(shell.join_continuations(script), word.end)
            if bound and not _LOG_FILE.fullmatch(bound[0]):
                yield word, bound[0]


def commands_in(script: str) -> Iterator[Command]:
    """Yields the commands with each word's offset in the script.

    So it looks inside a `bash -c` only if that has no escapes, which would shift the offsets.
    """
    return _commands_at(shell.join_continuations(script), 0)


def _commands_at(script: str, offset: int) -> Iterator[Command]:
    with suppress(shell.ShellSyntaxError):
        for command in shell.commands(without_heredoc_data(script)):
            words = [Word(word.raw, offset + word.start) for word in command]
            while words and _KEYWORD.fullmatch(words[0].raw):
                del words[0]
            if _runs_inline_script(words) and (inline := words[-1]).raw[1:-1] == inline.text:
                yield from _commands_at(inline.text, inline.start + 1)
            elif words:
                yield Command(words)


def simple_commands(script: str) -> Iterator[list[Word]]:
    """Yields the commands as the innermost shell sees them, up to the first open quote."""
    with suppress(shell.ShellSyntaxError):
        for words in shell.commands(_blank_heredocs(script, keep_scripts=False)):
            if _runs_inline_script(words):
                yield from simple_commands(words[-1].text)
            else:
                yield words


def statements(script: str) -> list[str]:
    return [shell.text_of(words) for words in simple_commands(script)]


def words_of(script: str) -> list[Word]:
    return [word for words in simple_commands(script) for word in words]


def _runs_inline_script(words: list[Word]) -> bool:
    if len(words) < 3 or not re.fullmatch("-[a-z]*c", words[-2].raw):
        return False
    return any(_SHELL.fullmatch(word.text) for word in words[:-2])


def without_heredoc_data(script: str) -> str:
    """Returns the script with spaces in place of each here-document that no shell runs."""
    return _blank_heredocs(script, keep_scripts=True)


def _blank_heredocs(script: str, keep_scripts: bool) -> str:
    if "<<" not in script:
        return script
    ends = defaultdict(list)
    for line in _HEREDOC_END.finditer(script):
        ends[line[1]].append(line.end())
    characters, position = list(script), 0
    while start := _HEREDOC_START.search(script, position):
        candidates = ends[start["delimiter"]]
        index = bisect.bisect_right(candidates, start.end())
        if index == len(candidates):
            position = start.end("delimiter")
            continue
        position = candidates[index]
        if not (keep_scripts and start["shell"]):
            characters[start.end() : position] = " " * (position - start.end())
    return "".join(characters)


def has_open_quote(script: str) -> bool:
    """Whether a quote is certainly never closed."""
    try:
        list(shell.commands(script))
    except shell.ShellSyntaxError:
        return not _UNCERTAIN_QUOTING.search(script)
    return False


def blocking_command(script: str) -> str | None:
    """Returns the start of the first command that the script would wait on for ever."""
    with suppress(shell.ShellSyntaxError):
        loop = None
        for words in shell.commands(script):
            text = shell.text_of(words)
            leaves_loop = re.search(r"\b(break|exit)\b", text)
            loop = None if leaves_loop else loop or _ENDLESS_LOOP.match(text)
            match = loop if text == "done" else _BLOCKING.match(text)
            if match and not shell.in_background(words[0], script):
                return match["command"]
    return None
