"""Edits single words of a shell script, and leaves the rest as it was typed."""

import re
from collections.abc import Callable, Mapping

from pulumi_ray.formats.script import Command, commands_in
from pulumi_ray.formats.shell import Word


def removed(command: Command) -> dict[Word, str]:
    """The edit that puts `true` in its place, which is valid wherever a command is."""
    return dict.fromkeys(command.words, "") | {command.words[0]: "true"}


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
