"""Hands the rules a manifest, and all that KubeRay and Ray make of it."""

from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import run_rules
from pulumi_ray.formats.cron import CronJob, under_job_template
from pulumi_ray.formats.custom_resource import CustomResource, custom_resource
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import (
    ClusterContext,
    Manifest,
    Queue,
    QueueReference,
    Workload,
    workload_or_queue,
)
from pulumi_ray.formats.node_ports import start_subjects
from pulumi_ray.formats.operator_created import operator_created_objects
from pulumi_ray.formats.runtime_env import runtime_envs_of
from pulumi_ray.formats.serve import serve_config_of
from pulumi_ray.rules.overlaps import without_overlaps
from pulumi_ray.upstream.crds import OBJECTS
from pulumi_ray.upstream.kinds import GROUP, JOB


def manifest_problems(document: Json, surroundings: ClusterContext) -> list[Problem]:
    problems = run_rules([Manifest(Located(document))], ())
    if resource := custom_resource(document, surroundings.kuberay):
        problems += without_overlaps(_problems_of(resource, surroundings), resource)
    return problems


def _problems_of(resource: CustomResource, surroundings: ClusterContext) -> list[Problem]:
    subject = workload_or_queue(resource.root.value, surroundings)
    if not (isinstance(subject, Workload) and subject.kind.is_scheduled):
        return run_rules([resource, *_subjects(subject, resource)], ())
    cron = CronJob(resource.root, surroundings.kuberay)
    job = CustomResource(Located(cron.job), OBJECTS[GROUP, JOB.name], surroundings.kuberay)
    of_job = run_rules(_subjects(Workload(job.root, surroundings), job), ())
    return [*run_rules([resource, cron], ()), *map(under_job_template, of_job)]


def _subjects(subject: Workload | Queue | None, resource: CustomResource) -> list[object]:
    if not isinstance(subject, Workload):
        return [subject]
    starts = start_subjects(group.start for group in subject.groups)
    subjects = [subject, subject.own_name, *starts, *operator_created_objects(subject, resource)]
    serve = serve_config_of(subject)
    subjects += [serve, *runtime_envs_of(subject, serve)]
    if (surroundings := subject.context).from_files:
        subjects.append(QueueReference(subject.queue, surroundings.queues, is_complete=False))
    return subjects
