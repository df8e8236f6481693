"""YAML that a workload holds as text."""

from pulumi_ray.core.yaml_dialects import KUBERNETES, RAY
from pulumi_ray.formats.located import Located


def embedded(spec: Located, key: str) -> Located:
    """As the program that hands it to Ray reads it. Raises `yaml_reader.Unreadable`."""
    submitter = spec.at("submitterPodTemplate", "spec", "containers").by_name.get("submitter")
    is_ours = submitter is not None and "JOB" in submitter.at("env").by_name
    return spec.at(key).parsed(RAY if is_ours else KUBERNETES)
