"""Renders a spec and runs the rules over the result, so that raw overrides are judged too."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from pulumi_ray import check
from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.problems import SETTING, Path, Problem
from pulumi_ray.documents.manifest import QUEUE_LABEL_PATH, Surroundings, surroundings_in
from pulumi_ray.render.ec2.cluster_yaml import cluster_config
from pulumi_ray.render.ec2.deployed import Deployed
from pulumi_ray.render.kubernetes import platform as render_platform
from pulumi_ray.render.kubernetes.workloads import workload
from pulumi_ray.spec.ec2.cluster import Ec2ClusterSpec
from pulumi_ray.spec.environment import DEFAULT_NAME, EnvironmentSpec
from pulumi_ray.spec.kubernetes.platform import Platform, QueueSpec
from pulumi_ray.spec.kubernetes.workloads import WorkloadSpec
from pulumi_ray.spec.parse import S, parse, where_written
from pulumi_ray.upstream.listeners import LISTENERS
from pulumi_ray.upstream.names import name_problems
from pulumi_ray.upstream.volcano import DEFAULT_QUEUE, ROOT_QUEUE

# An IAM role's name has 64 characters, of which Pulumi's suffix takes 8 and ours up to 10.
LONGEST_AWS_NAME = 46

_PORT_OF_FLAG = {each.flag: name for name, each in LISTENERS.items() if each.flag}


def load(
    model: type[S], written: Mapping[str, object], review: Callable[[S], Iterable[Problem]]
) -> tuple[S, list[Problem]]:
    """A spec, and everything that is wrong with it or with what it renders."""
    spec, problems = parse(model, written)
    return spec, combined(problems, where_written(review(spec), written))


def combined(found_first: list[Problem], found_later: list[Problem]) -> list[Problem]:
    """Leave out what a rule repeats: a fault in a setting shows again in what is rendered."""
    named = {problem.rule for problem in found_first} - {SETTING}
    return found_first + [problem for problem in found_later if problem.rule not in named]


def environment_problems(
    spec: EnvironmentSpec, environment: str = DEFAULT_NAME
) -> Iterator[Problem]:
    if spec.ec2.clusters:
        yield from name_problems(environment, "an environment on EC2", LONGEST_AWS_NAME - 2, "AWS")
    for name, cluster in spec.ec2.clusters.items():
        problems = ec2_problems(name, cluster, LONGEST_AWS_NAME - len(f"{environment}-"))
        yield from (each.under("ec2", "clusters", name) for each in problems)
    if not spec.kubernetes:
        return
    platform = spec.kubernetes.platform
    surroundings = surroundings_of(platform)
    for name, queue in platform.queues.items():
        problems = queue_problems(name, queue, platform, surroundings, spec.ignore_rules)
        yield from (each.under("kubernetes", "queues", name) for each in problems)
    for section, name, settings in spec.kubernetes.workloads():
        problems = workload_problems(name, settings, platform, surroundings)
        yield from (each.under("kubernetes", section, name) for each in problems)


def surroundings_of(platform: Platform) -> Surroundings:
    queues = [render_platform.queue(name, queue) for name, queue in platform.queues.items()]
    return surroundings_in(queues, platform.operator.version, platform.volcano.enabled)


def ec2_problems(
    name: str, spec: Ec2ClusterSpec, longest: int = LONGEST_AWS_NAME
) -> Iterator[Problem]:
    yield from name_problems(name, "an EC2 cluster", longest, "its AWS resources' names")
    yield from check.unknown_rules(spec.ignore_rules)
    for problem in check.check_launcher(cluster_config(spec, Deployed()), spec.ignore_rules):
        yield replace(problem, path=_ec2_setting(problem.path, spec))


def _ec2_setting(path: Path, spec: Ec2ClusterSpec) -> Path:
    """The setting behind a place in a rendered cluster YAML."""
    flag = _flag_setting(str(path[-1])[2:]) if str(path[-1]).startswith("--") else ()
    match path:
        case ("head_start_ray_commands", *_):
            return ("head", *flag)
        case ("worker_start_ray_commands", int(index), *_) if spec.workers:
            return ("workers", list(spec.workers)[index - 1], *flag)
        case ("available_node_types", name, *_) if name in spec.workers:
            return ("workers", name)
    return ("cluster_config", *path) if path[0] in spec.cluster_config else flag


def _flag_setting(flag: str) -> Path:
    return ("ports", _PORT_OF_FLAG[flag]) if flag in _PORT_OF_FLAG else ("start_params", flag)


def queue_problems(
    name: str, spec: QueueSpec, platform: Platform, surroundings: Surroundings, ignore: list[str]
) -> Iterator[Problem]:
    if not platform.volcano.enabled:
        yield Problem(
            (), "is a queue, but Volcano is not enabled.", "Remove it, or enable Volcano."
        )
    if spec.existing and not (spec.deserved or spec.guarantee):
        return  # nothing is known that its children could exceed
    if not spec.existing:
        if name in (DEFAULT_QUEUE, ROOT_QUEUE):
            fix = "Mark it existing, or use another name."
            yield Problem((), "is created by Volcano itself.", fix)
        yield from name_problems(name, "a queue", 63, "a Kubernetes label")
        yield from spec.policy_problems(platform.volcano)
    for problem in check.check_manifest(render_platform.queue(name, spec), surroundings, ignore):
        yield replace(problem, path=problem.path[1:2] if problem.path[:1] == ("spec",) else ())


def workload_problems(
    name: str, spec: WorkloadSpec, platform: Platform, surroundings: Surroundings
) -> Iterator[Problem]:
    yield from check.unknown_rules(spec.ignore_rules)
    manifest = workload(name, spec, platform)
    rendered = check.check_manifest(manifest, surroundings, spec.ignore_rules)
    yield from combined(
        list(spec.platform_problems(name, platform)),
        [replace(each, path=_setting(each.path, spec, manifest)) for each in rendered],
    )


def _setting(path: Path, spec: WorkloadSpec, manifest: Json) -> Path:
    """The setting behind a place in a rendered manifest, as nearly as can be told."""
    if path == QUEUE_LABEL_PATH:
        return ("queue",)
    if path[:2] == ("spec", "serveConfigV2"):
        return ("serve_config", *path[2:])
    if "headGroupSpec" in path:
        group: Path = ("head",)
        rest = path[path.index("headGroupSpec") + 1 :]
    elif "workerGroupSpecs" in path[:-1]:
        end = path.index("workerGroupSpecs") + 2
        group, rest = ("workers", str(dig(manifest, *path[:end], "groupName"))), path[end:]
    else:
        return ("manifest", *path) if dig(spec.manifest, *path) is not None else ()
    pods = spec.head if group == ("head",) else spec.workers.get(str(group[1]))
    if pods is None:
        return ("manifest",)
    match rest:
        case ("rayStartParams", str(flag)) if flag in (*_PORT_OF_FLAG, *pods.start_params):
            return (*group, *_flag_setting(flag))
        case ("template", "spec", "containers", 0, "image") if pods.image:
            return (*group, "image")
        case ("template", *_) if pods.pod_template:
            return (*group, "pod_template")
        case ("maxReplicas",):
            return (*group, "max")
    return group
