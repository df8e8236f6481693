"""Writes YAML that reads well and means the same to every parser."""

import functools
import io
import json
import re

import yaml

from pulumi_ray.core.placeholders import accepts_placeholders
from pulumi_ray.core.yaml_dialects import KUBERNETES, PULUMI, Dialect, Misread

# Always quoted, for any reader: deployed jobs have these bytes, and would run again without them.
_AMBIGUOUS = re.compile(
    r"[yYnN]|[-+]?(0[oOxXbB][\da-fA-F_]+|(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?)"
)
# Only YAML 1.1 takes these for line breaks.
_ODD_BREAKS = re.compile("[\x85\u2028\u2029]")


class _Dumper(yaml.SafeDumper):
    """The pure Python dumper, since libyaml's output differs from it and is not everywhere."""

    readers: tuple[Dialect, ...] = ()  # besides PyYAML, for which it quotes anyway

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None
        if _ODD_BREAKS.search(text) or _AMBIGUOUS.fullmatch(text) or self._is_misread(text):
            style = '"'
        elif "\n" in text or ("'" in text and not self.analyze_scalar(text).allow_block_plain):
            style = "|"  # a literal block shows a command as typed, with no quote doubled
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def _is_misread(self, text: str) -> bool:
        if self.resolve(yaml.ScalarNode, text, (True, False)) != self.DEFAULT_SCALAR_TAG:  # type: ignore[no-untyped-call]
            return False  # PyYAML quotes it, in its own way
        try:
            values = [reader.value(text) for reader in self.readers]
        except ValueError:
            return True
        return any(value != text or isinstance(value, Misread) for value in values)


_Dumper.add_representer(str, _Dumper.represent_text)


@accepts_placeholders
def to_yaml(data: object, reader: Dialect | None = None) -> str:
    """For text inside a manifest, name its `reader`: needless quotes would be an edit."""
    return _from_json(json.dumps(data), (reader,) if reader else (KUBERNETES, PULUMI))


# The dumper is slow, and a cluster's YAML is needed for its file, its checksum and its user data.
@functools.lru_cache(maxsize=256)
def _from_json(text: str, readers: tuple[Dialect, ...]) -> str:
    stream = io.StringIO()
    dumper = _Dumper(stream, sort_keys=False, allow_unicode=True, width=2**30)
    dumper.readers = readers
    dumper.open()
    dumper.represent(json.loads(text))
    dumper.close()
    return stream.getvalue()
