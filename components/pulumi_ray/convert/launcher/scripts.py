"""Edits single words of a shell script, and leaves the rest as it was typed."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from pulumi_ray.documents import shell
from pulumi_ray.documents.shell import Word

_KEYWORD = re.compile(r"if|then|elif|else|fi|while|until|do|done|[!{}]")
_WRAPPER = re.compile(
    r"sudo|env|exec|nohup|time|timeout|nice|xargs|-[\w-]+|\d+[smh]?|\w+=.*", re.DOTALL
)
_HERE_DOCUMENT = re.compile(
    r"""(?P<shell>(?<![\w.])(?:ba)?sh(?: +-\w+)* *)?<<-? *["']?(?P<end>\w+)\b[^\n]*\n"""
    r"(?P<body>.*?^\t*(?P=end)$)",
    re.DOTALL | re.MULTILINE,
)
_GUARD = re.compile(r"\|\||(?<![\w/.-])(if|which|command -v|test|\[\[?) ")


class Command(NamedTuple):
    """A simple command, without the keyword that may stand before it."""

    words: list[Word]
    is_guarded: bool  # whether its line may pass it over, or outlive its failure

    @property
    def call(self) -> list[Word]:
        """The program and its arguments, without `sudo`, variables and the like before them."""
        for index, word in enumerate(self.words):
            if not _WRAPPER.fullmatch(word.text):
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
        found = [word for word in before if word.text == "sudo" or word.text.startswith("-")]
        return found if found and found[0].text == "sudo" else []

    def removed(self) -> dict[Word, str]:
        """The edit that puts `true` in its place, which is valid wherever a command is."""
        return dict.fromkeys(self.words, "") | {self.words[0]: "true"}


def commands_in(script: str) -> Iterator[Command]:
    """Those in the quotes of `bash -c` too, and none from a here-document that is only data."""
    script = script.replace("\\\n", "")
    return _commands(script, 0, len(script))


def _commands(script: str, start: int, end: int) -> Iterator[Command]:
    with suppress(shell.Unbalanced):
        for found in shell.commands(as_code(script[start:end])):
            words = [word._replace(start=start + word.start) for word in found]
            while words and _KEYWORD.fullmatch(words[0].raw):
                del words[0]
            if _is_inline_script(words):
                last = words[-1]
                yield from _commands(script, last.start + 1, last.start + len(last.raw) - 1)
            elif words:
                line = script.split("\n")[script.count("\n", 0, words[0].start)]
                yield Command(words, bool(_GUARD.search(line)))


def as_code(script: str) -> str:
    """With spaces in place of each here-document that is only data."""
    return _HERE_DOCUMENT.sub(_without_data, script)


def _without_data(found: re.Match[str]) -> str:
    return found[0] if found["shell"] else found[0][: -len(found["body"])].ljust(len(found[0]))


def _is_inline_script(words: list[Word]) -> bool:
    before = " ".join(word.text for word in words[:-1])
    return bool(re.search(r"\b(ba)?sh( -[\w-]+)* -\w*c$", before)) and (
        words[-1].raw[1:-1] == words[-1].text
    )


def edited(script: str, edit: Callable[[Command], Mapping[Word, str]]) -> str:
    """`edit` gives the words of a command that change, each with its new text."""
    changes = {word: new for each in commands_in(script) for word, new in edit(each).items()}
    if not changes:
        return script
    text = script.replace("\\\n", "")
    for word in sorted(changes, key=lambda each: each.start, reverse=True):
        before, after = text[: word.start], text[word.start + len(word.raw) :]
        if changes[word]:
            text = before + changes[word] + after
        elif re.search(r"\S +$", before):
            text = before.rstrip(" ") + after
        else:
            text = before + after.lstrip(" ")
    return re.sub(r"\A(true *(&&|;)\s*)+|( *&& *true)+\Z", "", text)
