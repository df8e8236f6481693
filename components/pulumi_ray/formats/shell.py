"""Enough of the shell's grammar to find a command and its words."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pulumi_ray.core.errors import InputError

_TOKEN = re.compile(
    r"""(?P<ignored> \#[^\n]* | [^\S\n]+
                    | (?: \d?[<>]+&? | &>+ ) \s* (?: '[^']*' | "[^"]*" | [^\s;&|<>()] )* )
    | (?P<word> (?: \\. | '[^']*' | "(?:\\.|[^"\\])*" | \$\((?:[^()]|\([^()]*\))*\) | `[^`]*`
                  | [^\s;&|<>()'"\\`] )+ )
    | (?P<end> [;&|()\n]+ )
    | (?P<open> . )""",
    re.VERBOSE | re.DOTALL,
)
_LITERAL = re.compile(r"""\\.|'[^']*'|("(?:\\.|[^"\\])*")""", re.DOTALL)
_QUOTED = re.compile(r"""\\(.)|'([^']*)'|"((?:\\.|[^"\\])*)\"""", re.DOTALL)


def _unquoted(found: re.Match[str]) -> str:
    # Unlike shlex, the shell drops the backslash of \$ and \` inside double quotes.
    return found[1] or found[2] or re.sub(r'\\([$`"\\])', r"\1", found[3] or "")


class ShellSyntaxError(InputError):
    def __init__(self) -> None:
        super().__init__("a quote is never closed.", "Close it.")


class Word(NamedTuple):
    raw: str
    start: int = 0  # its place in the script, not counting line continuations

    @property
    def text(self) -> str:
        """Without its quotes, and with nothing expanded."""
        return _QUOTED.sub(_unquoted, self.raw)

    @property
    def expands(self) -> bool:
        """Whether the shell puts a variable's value or a command's output into it."""
        return bool(re.search(r"\$[\w{(]|`", self._live))

    @property
    def variables(self) -> list[str]:
        """The names of the variables that the shell puts into it."""
        return re.findall(r"\$\{?([A-Za-z_]\w*)", self._live)

    @property
    def _live(self) -> str:
        return _LITERAL.sub(lambda found: re.sub(r"\\.", "", found[1] or "") + " ", self.raw)


def text_of(words: Iterable[Word]) -> str:
    """A command without its quotes."""
    return " ".join(word.text for word in words)


def commands(script: str) -> Iterator[list[Word]]:
    """The simple commands of a script, without comments and redirections."""
    words: list[Word] = []
    for token in _TOKEN.finditer(script.replace("\\\n", "") + "\n"):
        if token["open"]:
            raise ShellSyntaxError
        if token["word"]:
            words.append(Word(token["word"], token.start()))
        elif token["end"] and words:
            yield words
            words = []
    if words:  # a last backslash has taken the newline
        yield words


def first_command(script: str) -> tuple[list[Word], str]:
    """The words before the first operator, redirection, comment or new line, and the rest."""
    script, words = script.replace("\\\n", "").strip(), []
    for token in _TOKEN.finditer(script):
        if token["open"]:
            raise ShellSyntaxError
        if token["word"]:
            words.append(Word(token["word"], token.start()))
        elif token[0].strip(" \t"):
            return words, script[token.start() :].strip()
    return words, ""


def in_background(word: Word, script: str) -> bool:
    """Whether the pipeline that holds a word of this script ends in a single &."""
    tokens = _TOKEN.finditer(script.replace("\\\n", ""), word.start)
    ends = (token["end"].lstrip(")") for token in tokens if token["end"])
    return bool(re.match("&(?!&)", next((end for end in ends if end not in ("", "|")), "")))
