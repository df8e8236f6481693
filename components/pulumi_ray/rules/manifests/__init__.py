"""Runs the rules for KubeRay's and Volcano's objects, and for what KubeRay creates from them."""

from collections.abc import Iterator

from packaging.version import Version

from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import Problem, errors
from pulumi_ray.core.rules import FIELD_RULES, rule, run_rules, warning
from pulumi_ray.formats.cluster_context import ClusterContext, QueueReference
from pulumi_ray.formats.cron import CronJob, under_job_template
from pulumi_ray.formats.custom_resource import CustomResource, custom_resource
from pulumi_ray.formats.located import Located, is_within
from pulumi_ray.formats.manifest import Manifest, Queue, Workload, workload_or_queue
from pulumi_ray.formats.node_ports import start_subjects
from pulumi_ray.formats.operator_created import operator_created_objects
from pulumi_ray.formats.runtime_env import runtime_envs_of
from pulumi_ray.formats.serve import serve_config_of
from pulumi_ray.upstream.crds import OBJECTS
from pulumi_ray.upstream.kinds import ALPHA_API_VERSION, API_VERSION, GROUP, JOB
from pulumi_ray.upstream.versions import KUBERAY


def manifest_problems(document: Json, context: ClusterContext) -> list[Problem]:
    root = Located(document)
    problems = run_rules([Manifest(root)])
    known_context = context._replace(kuberay=max(context.kuberay, KUBERAY.oldest, key=Version))
    if resource := custom_resource(document, known_context.kuberay):
        problems += unsupported_version(root, context.kuberay)
        problems += _without_duplicates(_resource_problems(resource, known_context), resource)
    return problems


@rule("version-unsupported")
def unsupported_version(root: Located, kuberay: str) -> Iterator[Problem]:
    """A manifest for `ray.io/v1alpha1` is checked as one for `ray.io/v1`, and a manifest for a
    KubeRay before 1.5 as one for 1.5. Their differences are not known here."""
    api_version = root.at("apiVersion")
    if api_version.text == ALPHA_API_VERSION:
        yield warning(
            api_version.path,
            f"{ALPHA_API_VERSION} is deprecated and lacks newer fields, which are refused or "
            f"dropped. The object was checked as {API_VERSION}.",
            f"Use apiVersion: {API_VERSION}.",
        )
    elif api_version.text == API_VERSION and Version(kuberay) < Version(KUBERAY.oldest):
        yield warning(
            api_version.path,
            f"KubeRay {kuberay} is not supported, so the object was checked for KubeRay "
            f"{KUBERAY.oldest}. An older operator may lack some of its fields.",
            f"Upgrade to KubeRay {KUBERAY.in_words}.",
        )


def _resource_problems(resource: CustomResource, context: ClusterContext) -> list[Problem]:
    subject = workload_or_queue(resource.root.value, context)
    if not (isinstance(subject, Workload) and subject.kind.is_scheduled):
        return run_rules([resource, *_subjects(subject, resource)])
    cron = CronJob(resource.root, context.kuberay)
    job = CustomResource(Located(cron.job), OBJECTS[GROUP, JOB.name], context.kuberay)
    job_problems = run_rules(_subjects(Workload(job.root, context), job))
    return [*run_rules([resource, cron]), *map(under_job_template, job_problems)]


def _subjects(subject: Workload | Queue | None, resource: CustomResource) -> list[object]:
    if not isinstance(subject, Workload):
        return [subject]
    starts = start_subjects(group.start for group in subject.groups)
    subjects = [subject, subject.own_name, *starts, *operator_created_objects(subject, resource)]
    serve = serve_config_of(subject)
    subjects += [serve, *runtime_envs_of(subject, serve)]
    if subject.context.from_files:
        subjects.append(QueueReference(subject.queue, subject.context.queues, is_complete=False))
    return subjects


def _without_duplicates(problems: list[Problem], resource: CustomResource) -> list[Problem]:
    """Keeps one finding for a mistake that both a generic rule and a specific one report."""
    mistyped = [violation.path for violation in resource.violations if violation.kind == "mistyped"]
    missing = [violation.path for violation in resource.violations if violation.kind == "missing"]

    def follows_from_typo(problem: Problem) -> bool:
        """Whether the problem's field is empty only because of a wrong key or type."""
        return any(is_within(problem.path[:-1], path) for path in mistyped) or any(
            is_within(problem.path, path) for path in resource.paths_emptied_by_typos
        )

    causes = [problem for problem in problems if not follows_from_typo(problem)]
    explained = [problem.path for problem in errors(causes) if problem.rule not in FIELD_RULES]
    ports_collide = any(problem.rule == "port-collision" for problem in errors(causes))

    def is_explained(problem: Problem) -> bool:
        if ports_collide and problem.path[-1] == "containerPort":
            return problem.path not in mistyped
        if problem.path in missing:
            return any(is_within(path, problem.path) for path in explained)
        return problem.path in explained

    return [
        problem for problem in causes if not (problem.rule in FIELD_RULES and is_explained(problem))
    ]
