"""The commands in a node's script, and what `check` and `import` both ask of them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from pulumi_ray.formats import shell
from pulumi_ray.formats.shell import Word

_SHELL = r"(.*/)?((ba|da|z)?sh|su|sg|runuser|flock|script)|\$\{?SHELL\}?"
_KEYWORD = re.compile(r"if|then|elif|else|fi|while|until|do|done|[!{}]")
_WRAPPER = re.compile(
    r"sudo|env|exec|nohup|time|timeout|nice|xargs|-[\w-]+|\d+[smh]?|\w+=.*", re.DOTALL
)
_HERE_DOCUMENT = re.compile(
    r"""(?P<shell>(?<![\w.])(?:ba)?sh(?: +-\w+)* *)?(?<!<)<<-? *["'\\]?(?P<end>\w+)\b[^\n]*\n"""
    r"(?P<body>.*?^\t*(?P=end)$)",
    re.DOTALL | re.MULTILINE,
)
# Quotes nest in these in ways that `shell` does not follow.
_OWN_QUOTING = re.compile(r"""<<|\$'|"[^"]*\$\(""")
_GUARD = re.compile(r"\|\||(?<![\w/.-])(if|which|command -v|test|\[\[?) ")
_PROMPTING = re.compile(
    r"(?:python[\d.]* -m )?(?P<command>(?:apt|apt-get|yum|dnf)(?: -\S+)* "
    r"(?:install|(?:dist-|full-)?upgrade|remove)"
    r"|(?:conda|mamba) (?:install|create|update|remove)|pip3? uninstall)\b"
)
_AGREEING = re.compile(r" -[a-z]*(y|qq)|\byes\b|_yes\b|--assumeyes|-q=2", re.IGNORECASE)
_PIP_INSTALL = re.compile(r"(python[\d.]* -m |uv )?pip[\d.]*( -\S+)* install\b")
_BOUND = re.compile(r"[<>]=?\d[\w.*]*(,[<>=!]+[\w.*]+)*(?![\w/-])")
_LOG_FILE = re.compile(r">\d+\.[a-z]{3}")


class Command(NamedTuple):
    """A simple command, without the keyword that may stand before it."""

    words: list[Word]
    is_guarded: bool  # whether its line may pass it over, or outlive its failure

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
    def sudo(self) -> list[Word]:
        """`sudo` and its options, if the program is run through it."""
        before = self.words[: -len(self.call)]
        found = [
            word
            for index, word in enumerate(before)
            if word.text == "sudo" or word.text.startswith("-") or before[index - 1].text == "-u"
        ]
        return found if found and found[0].text == "sudo" else []

    @property
    def installs_with_pip(self) -> bool:
        return bool(_PIP_INSTALL.match(self.text))

    @property
    def prompting(self) -> str | None:
        """Its program and verb, if it may ask before it goes on."""
        found, whole = _PROMPTING.match(self.text), shell.text_of(self.words)
        return found["command"] if found and not _AGREEING.search(whole) else None

    def unquoted_bounds(self, script: str) -> Iterator[tuple[Word, str]]:
        """Each requirement like numpy<2, which to the shell is a word and a redirection."""
        for word in self.call if self.installs_with_pip else ():
            bound = _BOUND.match(script.replace("\\\n", ""), word.start + len(word.raw))
            if bound and not _LOG_FILE.fullmatch(bound[0]):
                yield word, bound[0]


def commands_in(script: str) -> Iterator[Command]:
    """With each word's place in the script, so also in `bash -c` unless its quotes hold escapes."""
    script = script.replace("\\\n", "")
    return _commands(script, 0, len(script))


def _commands(script: str, start: int, end: int) -> Iterator[Command]:
    with suppress(shell.ShellSyntaxError):
        for found in shell.commands(without_heredoc_data(script[start:end])):
            words = [word._replace(start=start + word.start) for word in found]
            while words and _KEYWORD.fullmatch(words[0].raw):
                del words[0]
            if _runs_inline_script(words) and (last := words[-1]).raw[1:-1] == last.text:
                yield from _commands(script, last.start + 1, last.start + len(last.raw) - 1)
            elif words:
                line = script.split("\n")[script.count("\n", 0, words[0].start)]
                yield Command(words, bool(_GUARD.search(line)))


def simple_commands(script: str) -> Iterator[list[Word]]:
    """As the last shell sees them, inside every `bash -c`. What follows an open quote is lost."""
    with suppress(shell.ShellSyntaxError):
        for words in shell.commands(_HERE_DOCUMENT.sub(_blanked, script)):
            if _runs_inline_script(words):
                yield from simple_commands(words[-1].text)
            else:
                yield words


def statements(script: str) -> list[str]:
    return [shell.text_of(words) for words in simple_commands(script)]


def words_of(script: str) -> list[Word]:
    return [word for words in simple_commands(script) for word in words]


def _runs_inline_script(words: list[Word]) -> bool:
    has_shell = any(re.fullmatch(_SHELL, word.text) for word in words[:-2])
    return has_shell and bool(re.fullmatch("-[a-z]*c", words[-2].raw))


def without_heredoc_data(script: str) -> str:
    """With spaces in place of each here-document that is only data."""
    return _HERE_DOCUMENT.sub(lambda each: each[0] if each["shell"] else _blanked(each), script)


def _blanked(here_document: re.Match[str]) -> str:
    return here_document[0][: -len(here_document["body"])].ljust(len(here_document[0]))


def has_open_quote(script: str) -> bool:
    """Only where that is certain."""
    try:
        list(shell.commands(script))
    except shell.ShellSyntaxError:
        return not _OWN_QUOTING.search(script)
    return False
