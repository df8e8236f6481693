"""Reads YAML files as people save them, and as the program that they are meant for does."""

import codecs
import json
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

import yaml

from pulumi_ray.core import templates
from pulumi_ray.core.data import json_object
from pulumi_ray.core.yaml_dialects import Dialect
from pulumi_ray.core.yaml_nodes import Node, YamlError, roots, too_deep
from pulumi_ray.core.yaml_values import DuplicateKeyError, line_of, value_of

__all__ = [
    "MOST_BYTES",
    "DuplicateKeyError",
    "YamlError",
    "line_of",
    "load",
    "load_text",
    "safe_load",
]

MOST_BYTES = 16 * 2**20
_TWO_HALVES = re.compile(r"(?<!\\)\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}", re.IGNORECASE)
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def load(content: bytes, dialect_of: Callable[[Collection[str]], Dialect]) -> list[Any]:
    """The documents in a file, without the empty ones. Each one's own keys give its dialect."""
    _limit_size(content, "file")
    documents = []
    text = _decode(content)
    lines = text.splitlines()
    for root in _roots(_with_whole_characters(text)):
        keys = _keys(root)
        templates.refuse_template(root, lines, is_manifest="apiVersion" in keys)
        documents.append(value_of(root, dialect_of(keys)))
    return [each for each in documents if each is not None]


def load_text(text: str, dialect: Dialect) -> Any:
    """YAML that is held in a string. Its readers stop after the first document."""
    _limit_size(text, "text")
    for root in _roots(text.encode(errors="replace").decode()):
        templates.refuse_template(root, text.splitlines(), is_manifest=False)
        return value_of(root, dialect)
    return None


def safe_load(text: str) -> Any:
    """PyYAML's own reading, dates and duplicate keys included, but under the limits."""
    _limit_size(text, "text")
    list(_roots(text.encode(errors="replace").decode()))
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):
        raise YamlError("this is not valid YAML.", "Mend the syntax.") from None


def _with_whole_characters(text: str) -> str:
    """JSON escapes an emoji in two halves, which YAML refuses."""
    if not _TWO_HALVES.search(text) or json_object(text) is None:
        return text
    return _TWO_HALVES.sub(lambda found: str(json.loads(f'"{found[0]}"')), text)


def _limit_size(content: bytes | str, what: str) -> None:
    if len(content) > MOST_BYTES:
        raise YamlError(f"the {what} is larger than {MOST_BYTES >> 20} MiB.", "Split it.", 1)


def _keys(root: Node) -> set[str]:
    """A list goes by the keys of the mappings in it."""
    tops = root.children if root.kind == "sequence" else [root]
    return {key.text for top in tops if top.kind == "mapping" for key, _ in top.pairs}


def _roots(text: str) -> Iterator[Node]:
    try:
        yield from roots(text)
    except yaml.MarkedYAMLError as error:
        marks = [mark.line + 1 for mark in (error.problem_mark, error.context_mark) if mark]
        if "nesting depth" in str(error.problem):  # libyaml reads ahead, to a limit of its own
            raise too_deep(next(iter(marks), 1)) from None
        raise _cause(text, marks, f"this is not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        found = re.search("[^\t\n\r -~\x85\xa0-\ufffd\U00010000-\U0010ffff]", text)
        line = text.count("\n", 0, found.start()) + 1 if found else None
        message = f"this is not YAML text: {getattr(error, 'reason', error)}."
        raise YamlError(message, "Remove the control character.", line) from None


def _decode(content: bytes) -> str:
    without_bom = {0: "utf-16-be", 1: "utf-16-le"}.get(content.find(0, 0, 2), "utf-8-sig")
    encoding = next((name for bom, name in _BOMS.items() if content.startswith(bom)), without_bom)
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise YamlError("this is not UTF-8 or UTF-16 text.", "Save it as UTF-8.", line) from None


def _cause(text: str, suspects: list[int], otherwise: str) -> YamlError:
    """Name the usual reasons why a file does not parse."""
    lines = dict(enumerate(text.split("\n"), 1))
    for number in suspects:
        if re.match(r"[ -]*\t", lines.get(number, "")):
            return YamlError("a tab indents this line.", "Indent with spaces.", number)
    for number in suspects:
        found = templates.placeholder_in(lines.get(number, ""))
        if found and "{" in found.text:  # a bare $VAR breaks no syntax
            return found.refusal(number)
    for number, line in lines.items():
        if line.startswith("```"):
            return YamlError("this line is a Markdown code fence.", "Remove the fences.", number)
        # The parser stumbles only on a later line.
        if number <= max(suspects, default=0) and re.match(r"[ -]*([\w./-]+:)?\xa0", line):
            message = "this line has a no-break space, as text that is copied from a web page does."
            return YamlError(message, "Replace it with a plain space.", number)
    return YamlError(otherwise, "Mend the syntax on or before this line.", next(iter(suspects), 1))
