"""Looks for a job's script and a service's modules in the `working_dir` that should have them."""

from collections.abc import Collection, Iterator
from posixpath import normpath

from pulumi_ray.core.placeholders import as_preview, placeholders_in
from pulumi_ray.core.problems import Problem, suggestion
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.script import commands_in
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.workloads.settings import JobSpec, ServiceSpec, WorkloadSpec

_ADD_IT = "Add it to the folder, and make sure that no ignore file names it."


@rule("code-missing")
def problems(spec: WorkloadSpec, platform: Platform) -> Iterator[Problem]:
    """A local `working_dir` has the script that a job's entrypoint starts with. On Ray's own image
    it has the module of each application that has no other source of code."""
    if not (source := spec.code.working_dir) or source.package.is_file or not source.package.files:
        return
    files = source.package.files
    if isinstance(spec, JobSpec):
        if (script := _first_script(as_preview(spec.entrypoint))) and script not in files:
            message = f"{script} is not among the files of {source.shown}, so the job would fail."
            yield warning(("entrypoint",), message, suggestion(script, files, _ADD_IT))
    elif isinstance(spec, ServiceSpec) and not _may_have_other_code(spec):
        config = Located(as_preview(spec.serve_config), ("serve_config",))
        for application in config.at("applications").items:
            path, env = application.at("import_path"), application.at("runtime_env")
            module = path.text.partition(":")[0].partition(".")[0]
            is_known = module.isidentifier() and module != "ray" and not env.value
            if is_known and not _has_module(files, module):
                message = f"{source.shown} has no module {module}, so Serve could not import it."
                yield warning(path.path, message, suggestion(f"{module}.py", files, _ADD_IT))


def _first_script(entrypoint: str) -> str | None:
    """Only the first command counts, since it may change the folder or create files."""
    command = next(commands_in(entrypoint), None)
    if not command or placeholders_in(entrypoint) or len(command.call) < 2:
        return None
    script = next((word for word in command.call[1:] if word.text != "-u"), command.call[0])
    runs_it = command.program.rstrip("0123456789.") in ("python", "bash", "sh")
    is_relative = not (script.expands or script.text.startswith(("/", "~", "-")))
    is_file = script.text.endswith((".py", ".sh"))
    return normpath(script.text) if runs_it and is_relative and is_file else None


def _may_have_other_code(spec: ServiceSpec) -> bool:
    head = spec.head
    return bool(head.image or head.pod_template or spec.manifest or "PYTHONPATH" in head.env)


def _has_module(files: Collection[str], module: str) -> bool:
    return any(name.startswith((f"{module}.", f"{module}/")) for name in files)
