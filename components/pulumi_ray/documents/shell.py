"""Enough of the shell's grammar to find a command and its words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<ignored> \#[^\n]* | \d?[<>]+&?\s*[^\s;&|<>()]* | &>+\s*\S* | [^\S\n]+ )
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


class Unbalanced(ValueError):
    """A quote is never closed."""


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
        live = _LITERAL.sub(lambda found: re.sub(r"\\.", "", found[1] or ""), self.raw)
        return bool(re.search(r"\$[\w{(]|`", live))


def commands(script: str) -> Iterator[list[Word]]:
    """The simple commands of a script, without comments and redirections."""
    words: list[Word] = []
    for token in _TOKEN.finditer(script.replace("\\\n", "") + "\n"):
        if token["open"]:
            raise Unbalanced
        if token["word"]:
            words.append(Word(token["word"], token.start()))
        elif token["end"] and words:
            yield words
            words = []
    if words:  # a last backslash has taken the newline
        yield words
