"""Splits a shell script into simple commands and their words.

tree-sitter-bash says where each substitution ends, since quotes and whole scripts nest in those.
What is left between them is flat, and is split here. The parser's own commands are not used: it
joins `a | b | c` to a next line that has a redirection, and it loses quotes and comments around a
syntax error. Either would hide a command from the rules.
"""

import bisect
import functools
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from pulumi_ray.core.errors import InputError

if TYPE_CHECKING:
    from tree_sitter import Parser

_NESTING = re.compile(r"\$[({']")
_NESTING_NODES = ("command_substitution", "expansion", "arithmetic_expansion", "ansi_c_string")
_TOKEN = re.compile(
    r"""(?P<space> [^\S\n]+ ) | (?P<comment> \#[^\n]* )
    | (?P<redirection> (?: \d?[<>]+&? | &>+ ) \s* (?: '[^']*' | "[^"]*" | [^\s;&|<>()] )* )
    | (?P<word> (?: \\. | '[^']*' | "(?:\\.|[^"\\])*" | `[^`]*` | \$\([^()]*\)
                  | [^\s;&|<>()'"\\`] )+ )
    | (?P<operator> [;&|()\n]+ )
    | (?P<open_quote> . )""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"""\\(.)|'([^']*)'|"((?:\\.|[^"\\])*)\"""", re.DOTALL)


class ShellSyntaxError(InputError):
    def __init__(self) -> None:
        super().__init__("A quote is never closed.", "Close it.")


class Word(NamedTuple):
    raw: str
    start: int = 0  # its offset in the script, once line continuations are joined

    @property
    def end(self) -> int:
        return self.start + len(self.raw)

    @property
    def text(self) -> str:
        """The word without its quotes, and with nothing expanded."""
        return _QUOTED.sub(_unquote, self.raw)

    @property
    def expands(self) -> bool:
        """Whether the shell puts a variable's value or a command's output into the word."""
        return bool(re.search(r"\$[\w{(]|`", self._expandable))

    @property
    def variables(self) -> list[str]:
        """The names of the variables that the shell puts into the word."""
        return re.findall(r"\$\{?([A-Za-z_]\w*)", self._expandable)

    @property
    def _expandable(self) -> str:
        """The word without what is escaped or in single quotes."""
        return _QUOTED.sub(lambda quoted: re.sub(r"\\.", "", quoted[3] or "") + " ", self.raw)


def _unquote(quoted: re.Match[str]) -> str:
    # Unlike shlex, the shell drops the backslash of \$ and \` inside double quotes.
    return quoted[1] or quoted[2] or re.sub(r'\\([$`"\\])', r"\1", quoted[3] or "")


def text_of(words: Iterable[Word]) -> str:
    """Returns a command without its quotes."""
    return " ".join(word.text for word in words)


@functools.lru_cache(maxsize=8)  # callers ask once for each command of a script
def join_continuations(script: str) -> str:
    return script.replace("\\\n", "")


def commands(script: str) -> Iterator[list[Word]]:
    """Yields the simple commands of a script, without comments and redirections."""
    words: list[Word] = []
    # The added newline lets a final backslash be a word.
    for kind, token in _tokens(join_continuations(script) + "\n"):
        if kind == "open_quote":
            raise ShellSyntaxError
        if kind == "word":
            words.append(token)
        elif kind == "operator" and words:
            yield words
            words = []
    if words:
        yield words


def first_command(script: str) -> tuple[list[Word], str]:
    """Returns the words before the first operator, redirection or comment, and the rest."""
    script = join_continuations(script).strip()
    words: list[Word] = []
    for kind, token in _tokens(script):
        if kind == "open_quote":
            raise ShellSyntaxError
        if kind != "word":
            return words, script[token.start :].strip()
        words.append(token)
    return words, ""


def in_background(word: Word, script: str) -> bool:
    """Whether the pipeline that holds a word of this script ends in a single &."""
    ends = _pipeline_ends(script)
    index = bisect.bisect_left(ends, word.start, key=lambda end: end.start)
    return index < len(ends) and bool(re.match(r"\)*&(?!&)", ends[index].raw))


@functools.lru_cache(maxsize=8)
def _pipeline_ends(script: str) -> list[Word]:
    operators = (token for kind, token in _tokens(join_continuations(script)) if kind == "operator")
    return [operator for operator in operators if operator.raw.lstrip(")") not in ("", "|")]


@functools.lru_cache(maxsize=256)  # many rules read the same script
def _tokens(script: str) -> list[tuple[str | None, Word]]:
    return [
        (token.lastgroup, Word(script[token.start() : token.end()], token.start()))
        for token in _TOKEN.finditer(_mask_substitutions(script))
        if token.lastgroup != "space"
    ]


def _mask_substitutions(script: str) -> str:
    """Returns the script with letters in place of each `$(...)`, `${...}` and `$'...'`."""
    if not _NESTING.search(script):
        return script
    # Callers deal with here-documents, which the parser ends at any line that starts alike.
    source = re.sub("<<+", lambda operator: "<".ljust(len(operator[0])), script)
    # One byte for each character, so that the parser's offsets are the script's.
    nodes = [_parser().parse(source.encode("ascii", "replace")).root_node]
    masked = list(script)
    while nodes:
        node = nodes.pop()
        in_backticks = script.startswith("`", node.end_byte - 1)
        if node.type not in _NESTING_NODES or node.has_error or in_backticks:
            nodes += node.children
        # Inside double quotes a node begins with the space before it.
        elif opening := _NESTING.search(script, node.start_byte, node.end_byte):
            masked[opening.start() : node.end_byte] = "x" * (node.end_byte - opening.start())
    return "".join(masked)


@functools.cache
def _parser() -> "Parser":
    """Imported on first use, since most scripts nest nothing and `check` must start fast."""
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))
