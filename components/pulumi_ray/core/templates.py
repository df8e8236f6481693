"""Recognises a template that was passed in place of the file that it renders."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pulumi_ray.core.data import walk
from pulumi_ray.core.errors import YamlError
from pulumi_ray.core.problems import KeyPath


class Syntax(NamedTuple):
    name: str
    pattern: re.Pattern[str]
    command: str


_HELM = Syntax(
    "a Helm template",
    re.compile(
        r"\{\{-?\s*(\$?\.[A-Z]|\$\w|/\*|(include|template|define|toYaml|tpl|if|range|with) |end\b)"
        r".{0,80}?(\}\}|$)"
    ),
    "helm template CHART",
)
_JINJA = Syntax(
    "a Jinja template",
    re.compile(r"\{\{.{0,80}?(\}\}|$)|\{%.{0,80}?(%\}|$)|\{#.{0,80}?#\}"),
    "jinja2 FILE",
)
# `$(NAME)` is Kubernetes' own, and `$Latest` is EC2's.
_VARIABLES = Syntax(
    "a template with $VAR placeholders",
    re.compile(r"\$\{[A-Za-z_][^{}]{0,80}\}|\$([A-Z_][A-Z\d_]*|[a-z_][a-z\d_]*)\b"),
    "envsubst < FILE",
)
_CHART_VALUE = re.compile(r"\{\{-?\s*(\$?\.(Values|Release|Chart)\.|include \")")
# Under these keys is text for a shell or for the user's own program, where `$` and braces belong.
_FREE_TEXT = re.compile(
    r"command|args|entrypoint$|start_?params|(^|_)options$|user_?data|pip$|runtime_?env"
    r"|serve_?config|annotations|tag(s|spec)|description|^values?$|path|(?<!pro)file|rsync|^auth$"
    r"|password|kubeconfig|attributes|^status$|managedfields",
    re.IGNORECASE,
)


class Placeholder(NamedTuple):
    text: str
    syntax: Syntax

    @property
    def message(self) -> str:
        return f"{self.text} is not filled in: this looks like {self.syntax.name}."

    def refusal(self, line: int) -> YamlError:
        fix = f"Render it first: {self.syntax.command} | pulumi-ray check -"
        return YamlError(self.message, fix, line)


def placeholder_in(text: str) -> Placeholder | None:
    for syntax in (_HELM, _JINJA, _VARIABLES):
        if match := syntax.pattern.search(text):
            return Placeholder(match[0], syntax)
    return None


def jinja_variable(script: str) -> Placeholder | None:
    """Finds a {{ name }}, but not the {{.ID}} or {{end}} of a Go template, as Docker takes."""
    match = re.search(r"\{\{ *(?!end\b|else\b)[A-Za-z_][\w.]* *(\|[^{}]{0,60})?\}\}", script)
    return match and Placeholder(match[0], _JINJA)


def unfilled(document: object) -> Iterator[tuple[KeyPath, Placeholder]]:
    """Yields a document's placeholders, wherever nothing would fill them in."""
    for path, value in walk(document):
        if not path or _is_free_text(path):
            continue
        texts = (text for text in (path[-1], value) if isinstance(text, str))
        if placeholder := next(filter(None, map(placeholder_in, texts)), None):
            yield path, placeholder


def _is_free_text(path: KeyPath) -> bool:
    keys = [step for step in path if isinstance(step, str)]
    # A mapping of variables, or what a RayJob hands to the job.
    is_variable = "env" in path[:-1] and isinstance(path[path.index("env") + 1], str)
    return is_variable or path[:2] == ("spec", "metadata") or any(map(_FREE_TEXT.search, keys))


def chart_value_in(text: str) -> Placeholder | None:
    """Finds a placeholder that can only be Helm's, such as {{ .Values.tag }}."""
    match = _CHART_VALUE.search(text)
    return match and (placeholder_in(text) or Placeholder(match[0], _HELM))
