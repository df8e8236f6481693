"""A rule for a job's entrypoint, which KubeRay's own submitter pastes into its shell."""

import re
from collections.abc import Iterator

from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats import shell
from pulumi_ray.formats.manifest import Workload

_KNOWN_TO_SUBMITTER = ("HOME", "RAY_DASHBOARD_ADDRESS", "RAY_JOB_SUBMISSION_ID")


@rule("job-entrypoint", Workload)
def job_entrypoint(job: Workload) -> Iterator[Problem]:
    """KubeRay pastes the entrypoint into the submitter's shell, so `&&`, `|`, `>`, a second line
    and `$NAME` take effect there and not on the cluster. A stack's submitter has no shell."""
    entrypoint, mode, submitter = job.body.at("entrypoint"), job.submission_mode, job.submitter
    is_pasted = mode == "SidecarMode" or (mode == "K8sJobMode" and not submitter.at("command"))
    if not (job.kind.runs_once and is_pasted and entrypoint.text):
        return
    try:
        words, rest = shell.first_command(entrypoint.text)
    except shell.ShellSyntaxError:
        if "<<" not in entrypoint.text:
            yield error(entrypoint.path, "a quote in the entrypoint is never closed.", "Close it.")
        return
    if rest:
        yield warning(
            entrypoint.path,
            f"the submitter's shell ends the entrypoint before {rest.splitlines()[0][:40]!r}, and "
            "keeps the rest for itself, outside the cluster.",
            "Write the entrypoint as bash -c '...', or move the commands into a script.",
        )
    known = {*_KNOWN_TO_SUBMITTER, *submitter.at("env").by_name}
    lost = dict.fromkeys(name for word in words for name in word.variables if name not in known)
    if lost and not submitter.at("envFrom"):
        yield warning(
            entrypoint.path,
            f"the submitter's shell fills in {listed(f'${name}' for name in lost)}, and has "
            "neither the cluster's variables nor those of the runtime environment.",
            "Put single quotes around that word, so that it reaches the cluster.",
        )
    for word in words:
        # `ray job submit` joins the words again, and quotes only those with a space.
        if re.fullmatch(r"\S*[;&|<>()]\S*", word.text) and not word.expands:
            message = f"{word.raw} reaches the cluster's shell without its quotes, and is split."
            yield warning(entrypoint.path, message, "Move the command into a script.")
