"""Converts a whole launcher to an environment with one EC2 cluster."""

import re
from collections.abc import Mapping

from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.ec2.cluster.cluster_yaml import cluster_config
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.settings import GENERATED_CLUSTER_CONFIG, HEAD, Ec2ClusterSpec, Ec2Node
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.importer.launcher import file_mounts, node_config, provider
from pulumi_ray.importer.launcher.node_types import (
    Node,
    convert_node_types,
    with_default_node_types,
)
from pulumi_ray.importer.launcher.versions import version_settings
from pulumi_ray.importer.minimize import (
    common_entries,
    drop_invalid,
    hoist_common,
    hoist_common_prefixes,
    non_default,
    override_between,
)
from pulumi_ray.importer.notes import Notes, valid_name
from pulumi_ray.importer.ports import cluster_ports
from pulumi_ray.settings.parse import parse
from pulumi_ray.settings.ports import Ports
from pulumi_ray.settings.shared import Firewall
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.launcher_keys import LAUNCHER
from pulumi_ray.upstream.names import NAME

_ASKS_FOR_TOKEN = re.compile(r"""RAY_AUTH_MODE=[\\"']*token""")
_PRE_NODE_TYPE_KEYS = ("head_node", "worker_nodes")


def convert_launcher(notes: Notes) -> Json:
    """Returns the environment for the launcher that `notes` is about."""
    launcher = Launcher(Located(with_default_node_types(notes)))
    name = valid_name(launcher.root.at("cluster_name").text, NAME, ("cluster_name",), notes)
    shared = version_settings(launcher, notes)
    nodes = convert_node_types(launcher, shared["ray_version"], notes)
    shared |= _auth_setting(launcher, nodes[HEAD], shared["ray_version"], notes)
    shared |= _firewall_settings(launcher, nodes, notes)
    provider.note_differences(launcher.root.at("provider"), notes)
    network = provider.network_settings(launcher.root.at("provider"), nodes, notes)
    cluster = _cluster_settings(launcher, nodes, shared, notes)
    return shared | drop_empty({"network": network}) | {"ec2": {"clusters": {name: cluster}}}


def _auth_setting(launcher: Launcher, head: Node, ray_version: str, notes: Notes) -> Json:
    mode = launcher.root.at("auth_mode") or head.start.variables.get("RAY_AUTH_MODE", NOTHING)
    # It may also reach Ray from a profile that a command writes, or from Docker.
    options = [option for options in launcher.run_options for option in options.items]
    if not mode and any(_ASKS_FOR_TOKEN.search(item.text) for item in launcher.commands + options):
        return {}
    if not mode and not versions.TOKEN_BY_DEFAULT.holds(ray=ray_version):
        notes.assumed((), "auth is none, as it was. Remove that line to require a token.")
        return {"auth": "none"}
    return {"auth": "none"} if mode.text == "disabled" else {}


def _firewall_settings(launcher: Launcher, nodes: Mapping[str, Node], notes: Notes) -> Json:
    """Returns `ports`, `tags` and `allow`. A group whose ports differ gets its own `ports`."""
    workers = {name: node.start for name, node in nodes.items() if name != HEAD}
    ports = cluster_ports(nodes[HEAD].start, workers, notes)
    for name, own_ports in ports.workers.items():
        nodes[name].settings.update(drop_empty({"ports": own_ports}))
    node_tags = [node_config.instance_tags(node.config) for node in nodes.values()]
    tags = {"tags": common_entries(node_tags)}
    drop_invalid(Firewall, tags)
    port_model = parse(Ports, ports.cluster)[0]
    allow = provider.allow_setting(launcher.root.at("provider"), port_model, notes)
    return drop_empty({"ports": ports.cluster, **tags, "allow": allow})


def _cluster_settings(
    launcher: Launcher, nodes: Mapping[str, Node], shared: Json, notes: Notes
) -> Json:
    root = launcher.root
    for key, entry in root.at("auth").entries.items():
        if key != "ssh_user":
            notes.dropped(entry.path, "The head creates its own key, and is reached through SSM.")
    cluster = non_default(
        Ec2ClusterSpec,
        ssh_user=root.at("auth", "ssh_user").value,
        idle_timeout_minutes=root.at("idle_timeout_minutes").integer,
    )
    cluster |= drop_empty({"iam": provider.iam_settings(nodes, notes)})
    cluster |= provider.logs_setting(root.at("provider"), notes)
    workers = {name: node.settings for name, node in nodes.items() if name != HEAD}
    groups = {HEAD: nodes[HEAD].settings, "workers": workers}

    spec = parse(Ec2ClusterSpec, shared | cluster | groups)[0]
    rendered = cluster_config(spec, Deployed())
    for name, (config, _, settings) in nodes.items():
        generated = rendered["available_node_types"][name]["node_config"]
        settings |= node_config.overrides(config, generated, spec.tags, name == HEAD, notes)
    if workers:
        children = [node.settings for node in nodes.values()]
        cluster |= hoist_common(children, (key for key in Ec2Node.inherits if key != "ports"))
        cluster |= hoist_common_prefixes(children, ("setup_commands", "security_group_ids"))
    files = file_mounts.files_setting(launcher, notes)
    override = _cluster_config_override(launcher, rendered, notes)
    return cluster | drop_empty({"files": files, **groups, "cluster_config": override})


def _cluster_config_override(launcher: Launcher, rendered: Json, notes: Notes) -> Json:
    wanted: Json = {"max_workers": launcher.max_workers}
    for key, entry in launcher.root.entries.items():
        if key in _PRE_NODE_TYPE_KEYS and entry.value:
            message = f"Ray no longer reads {key}, so the stack file lacks its values."
            notes.error(entry.path, message, "Move them to available_node_types, and import again.")
        elif key not in LAUNCHER.fields or key == "metadata":
            notes.dropped(entry.path, "Ray has no use for this key.")
        elif key not in GENERATED_CLUSTER_CONFIG and key != "file_mounts":
            wanted[key] = entry.value
    return override_between(rendered, wanted)
