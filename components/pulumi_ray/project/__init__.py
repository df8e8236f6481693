"""The files of a new project. Each text in this folder is a template for one of them."""

import json
import re
from importlib import metadata, resources
from string import Template
from typing import Literal, NamedTuple

from pulumi_ray.core import credential_files
from pulumi_ray.core.data import dig, json_object
from pulumi_ray.upstream.versions import NEWEST_RAY

PACKAGE = "pulumi-ray"
EKS_VERSION = "1.34"


class Choices(NamedTuple):
    name: str
    platform: Literal["ec2", "eks", "kubernetes"]
    region: str = ""
    context: str = ""
    api_access: tuple[str, ...] = ()


def render_files(choices: Choices) -> dict[str, str]:
    """Return the text of each file, by its path in the project."""
    quoted = {
        "name": re.sub(r"[^\w.-]+", "-", choices.name, flags=re.ASCII).strip("-.")[:100] or "ray",
        "region": choices.region,
        "context": choices.context,
        "api_access": choices.api_access,
        "eks_version": EKS_VERSION,
    }
    values = {key: json.dumps(value, ensure_ascii=False) for key, value in quoted.items()}
    values |= {"ray_version": NEWEST_RAY, "requirement": requirement()}
    values["credential_names"] = "\n".join(credential_files.NAMES)
    templates = {
        "Pulumi.yaml": "common/project.yaml",
        "__main__.py": "common/program.txt",
        "requirements.txt": "common/requirements.txt",
        "base.yaml": f"{choices.platform}/base.yaml",
        "Pulumi.dev.yaml": f"{choices.platform}/dev.yaml",
        "Pulumi.prod.yaml": f"{choices.platform}/prod.yaml",
        "app/train.py": "common/job.txt",
        "app/.rayignore": "common/rayignore.txt",
        ".gitignore": "common/gitignore.txt",
    }
    workflow = _read_template("preview.yml")
    if choices.platform == "kubernetes":  # elsewhere dev and prod share nothing, not even a cluster
        templates["Pulumi.platform.yaml"] = "kubernetes/platform.yaml"
        workflow = workflow.replace("stack: [dev, prod]", "stack: [platform, dev, prod]")
    return {
        **{
            path: Template(_read_template(name)).safe_substitute(values)
            for path, name in templates.items()
        },
        "stack.schema.json": _read_template("stack.schema.json"),
        ".github/workflows/preview.yml": workflow,
    }


def _read_template(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")


def requirement() -> str:
    """Return the requirement for this library, from the origin that PEP 610 records."""
    installed = metadata.distribution(PACKAGE)
    if not (origin := json_object(installed.read_text("direct_url.json"))):
        return f"{PACKAGE}=={installed.version}"
    url = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := origin.get("subdirectory"):
        url += f"#subdirectory={subdirectory}"
    return f"-e {url}" if dig(origin, "dir_info", "editable") else f"{PACKAGE} @ {url}"
