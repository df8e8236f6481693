"""The environment for a cluster launcher's YAML."""

from collections.abc import Mapping

from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.core.placeholders import is_pending
from pulumi_ray.ec2.cluster.cluster_yaml import cluster_config, read_metadata
from pulumi_ray.ec2.cluster.commands import read_setup
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.settings import DERIVED_CLUSTER_CONFIG, HEAD, Ec2ClusterSpec, Ec2Node
from pulumi_ray.formats.launcher import Launcher, restore_placeholders
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.importer.launcher import mounts, node_config, provider
from pulumi_ray.importer.launcher.node_types import LEGACY_KEYS, Node, nodes_of, with_node_types
from pulumi_ray.importer.notes import Notes
from pulumi_ray.importer.settings import (
    common_entries,
    drop_invalid,
    hoist_beginnings,
    hoist_common,
    non_default,
    override_between,
)
from pulumi_ray.importer.starts import cluster_ports
from pulumi_ray.settings.parse import parse
from pulumi_ray.settings.ports import Ports
from pulumi_ray.settings.shared import Firewall, Probes
from pulumi_ray.upstream import images, versions
from pulumi_ray.upstream.launcher_keys import LAUNCHER
from pulumi_ray.upstream.names import NAME


def launcher_environment(notes: Notes, unnamed: str) -> Json:
    """`unnamed` is the cluster's name if the file has only a placeholder."""
    launcher = Launcher(Located(restore_placeholders(with_node_types(notes))))
    given = launcher.root.at("cluster_name").text
    name = notes.name(("cluster_name",), unnamed if is_pending(given) else given, NAME)
    shared = _versions(launcher, notes)
    nodes = nodes_of(launcher, shared["ray_version"], notes)
    shared |= _auth(launcher, nodes[HEAD], shared["ray_version"], notes)
    shared |= _firewall(launcher, nodes, notes)
    network = drop_empty({"network": provider.network(launcher, nodes, notes)})
    return (
        shared | network | {"ec2": {"clusters": {name: _cluster(launcher, nodes, shared, notes)}}}
    )


def _versions(launcher: Launcher, notes: Notes) -> Json:
    if launcher.is_rendered_by_us:
        setup = read_setup(launcher.setup_commands(launcher.head))
        ray, python = setup.get("ray_version"), setup.get("python_version")
    else:
        ray, python = launcher.ray_version, images.python_version(launcher.images["the head"].text)
    if not python or python not in versions.PYTHON:
        python = None
        notes.assumed((), f"python_version is {versions.DEFAULT_PYTHON}.")
    ray = notes.ray_version((), ray, unknown=versions.NEWEST_RAY)
    return non_default(Ec2ClusterSpec, ray_version=ray, python_version=python)


def _auth(launcher: Launcher, head: Node, ray: str, notes: Notes) -> Json:
    mode = launcher.root.at("auth_mode") or head.start.variables.get("RAY_AUTH_MODE", NOTHING)
    if not mode and not versions.TOKEN_BY_DEFAULT.holds(ray=ray):
        notes.assumed((), "auth: none, as it was. Remove that to be safer.")
        return {"auth": "none"}
    return {"auth": "none"} if mode.text == "disabled" else {}


def _firewall(launcher: Launcher, nodes: Mapping[str, Node], notes: Notes) -> Json:
    """The cluster's ports, tags and `allow`. A group whose ports differ gets them in `nodes`."""
    workers = {name: node for name, node in nodes.items() if name != HEAD}
    ports = cluster_ports(nodes[HEAD].start, {n: each.start for n, each in workers.items()}, notes)
    for name, node in workers.items():
        node.settings.update(drop_empty({"ports": ports.workers[name]}))
    # Our own head is tagged by Pulumi, so its tags are not in the file.
    ours = launcher.is_rendered_by_us
    tagged = (workers if ours else nodes).values()
    tags = {"tags": common_entries([node_config.tags(node.config, ours) for node in tagged])}
    drop_invalid(Firewall, tags)
    allow = provider.allowed(launcher.root, parse(Ports, ports.cluster)[0], notes)
    return drop_empty({"ports": ports.cluster, **tags, "allow": allow})


def _cluster(launcher: Launcher, nodes: Mapping[str, Node], shared: Json, notes: Notes) -> Json:
    ours = launcher.is_rendered_by_us
    cluster = _agent_settings(launcher, notes) | drop_empty(
        {"iam": provider.profiles(nodes, ours, notes)}
    )
    cluster |= provider.logs(launcher.root, notes)
    workers = {name: node.settings for name, node in nodes.items() if name != HEAD}
    layout = {HEAD: nodes[HEAD].settings, "workers": workers}

    spec = parse(Ec2ClusterSpec, shared | cluster | layout)[0]
    rendered = cluster_config(spec, Deployed())
    for name, (config, _, settings) in nodes.items():
        derived = rendered["available_node_types"][name]["node_config"]
        settings |= node_config.overrides(config, derived, spec.tags, name == HEAD, ours, notes)
    if workers:
        everyone = [node.settings for node in nodes.values()]
        cluster |= hoist_common(everyone, (key for key in Ec2Node.inherits if key != "ports"))
        cluster |= hoist_beginnings(everyone, ("pip", "setup_commands", "security_group_ids"))
    if not ours:
        cluster |= drop_empty({"files": mounts.files_of(launcher, notes)})
    return cluster | drop_empty({**layout, "cluster_config": _overrides(launcher, rendered, notes)})


def _agent_settings(launcher: Launcher, notes: Notes) -> Json:
    root = launcher.root
    for key, each in root.at("auth").entries.items():
        if key != "ssh_user" and not launcher.is_rendered_by_us:
            notes.dropped(each.path, "the head makes its own key, and is reached through SSM.")
    metadata = root.at("metadata") if launcher.is_rendered_by_us else NOTHING
    for place, each in metadata.at("files").entries.items():
        notes.dropped(each.path, f"the file does not say where {place} came from. Set files.")
    own = read_metadata(metadata)
    return non_default(
        Ec2ClusterSpec,
        ssh_user=root.at("auth", "ssh_user").value,
        idle_timeout_minutes=root.at("idle_timeout_minutes").integer,
        **own | {"probes": non_default(Probes, **own["probes"]) or None},
    )


def _overrides(launcher: Launcher, rendered: Json, notes: Notes) -> Json:
    ours = launcher.is_rendered_by_us
    wanted: Json = {"max_workers": launcher.max_workers}
    for key, part in launcher.root.entries.items():
        if key in LEGACY_KEYS.values() and part.value:
            notes.left_out.append(part.path)  # beside node types, which it may have been meant for
        elif key not in LAUNCHER.fields or (key == "metadata" and not ours):
            notes.dropped(part.path, "Ray has no use for this key.")
        elif key not in DERIVED_CLUSTER_CONFIG and (ours or key != "file_mounts"):
            wanted[key] = part.value
    return override_between(
        rendered, wanted, lambda path: ours and path[0] not in DERIVED_CLUSTER_CONFIG
    )
