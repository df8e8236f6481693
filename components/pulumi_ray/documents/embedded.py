"""YAML that a workload holds as text."""

from pulumi_ray.core.yaml_dialects import KUBERNETES, RAY
from pulumi_ray.documents.part import Part


def embedded(spec: Part, key: str) -> Part:
    """As the program that hands it to Ray reads it. Raises `yaml_reader.Unreadable`."""
    submitter = spec.at("submitterPodTemplate", "spec", "containers").by_name.get("submitter")
    is_ours = submitter is not None and "JOB" in submitter.at("env").by_name
    return spec.at(key).parsed(RAY if is_ours else KUBERNETES)
