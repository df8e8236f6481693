"""Writes YAML that reads well and means the same to every parser."""

import functools
import json
import re

import yaml

from pulumi_ray.core.placeholders import derived

# Text to PyYAML, but a boolean or a number to the Go parsers in Kubernetes and Pulumi.
_AMBIGUOUS = re.compile(
    r"[yYnN]|[-+]?(0[oOxXbB][\da-fA-F_]+|(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?)"
)
# Line breaks to YAML 1.1 alone.
_ODD_BREAKS = re.compile("[\x85\u2028\u2029]")


class _Dumper(yaml.SafeDumper):
    """The pure Python dumper, since libyaml's output differs from it and is not everywhere."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None
        if _ODD_BREAKS.search(text) or _AMBIGUOUS.fullmatch(text):
            style = '"'
        elif "\n" in text or ("'" in text and not self.analyze_scalar(text).allow_block_plain):
            style = "|"  # a literal block shows a command as typed, with no quote doubled
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


@derived
def to_yaml(data: object) -> str:
    return _from_json(json.dumps(data))


# The dumper is slow, and a cluster's YAML is needed for its file, its checksum and its user data.
@functools.lru_cache(maxsize=256)
def _from_json(text: str) -> str:
    data = json.loads(text)
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
