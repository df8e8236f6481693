"""The optional folder of files from the repositories of KubeRay, Volcano and Karpenter."""

import os
from pathlib import Path

_DEFAULT = Path(__file__).resolve().parents[2] / "shared" / "upstream"
_FOLDER = Path(os.environ.get("SANDBOX_UPSTREAM") or _DEFAULT)
UPSTREAM: Path | None = _FOLDER if _FOLDER.is_dir() else None

FOLDER_MISSING = f"Upstream's files are missing: there is no folder {_FOLDER}."
LOST_CHECKS = """\
  - The CRDs had no schema, so the API server accepted any field in a RayCluster, RayJob,
    RayService, RayCronJob, Queue or NodePool.
  - Helm values were not compared with the charts, so a misspelt value was accepted."""
HOW_TO_SUPPLY = (
    "To run these checks, set SANDBOX_UPSTREAM to a folder of the files that docs/sandbox.md lists."
)
