"""The guards that a change turns off, or that a new cluster starts without."""

from collections.abc import Iterator

from pulumi_ray.diff import clusters
from pulumi_ray.diff.markdown import code, some_names
from pulumi_ray.diff.preview import Preview
from pulumi_ray.formats.located import Located

# By a setting, and its unguarded value.
_OFF = {
    ("auth", "none"): "`auth`. Whoever reaches it can run code on it",
    ("network_policy", "false"): "`network_policy`. Every pod of the cluster can reach it",
    ("expose", "public"): "its private address. It gets a **public load balancer**",
}
_OFF_IN_PODS = {
    ("restricted", "false"): "`restricted`, so that it may run as root",
    ("host_network", "true"): "a network of its own, with `host_network`",
}
# Anywhere in an override.
_OFF_IN_OVERRIDES = {
    ("Encrypted", "false"): "the encryption of a disk",
    ("HttpTokens", "optional"): "the token that guards an instance's credentials",
    ("AssociatePublicIpAddress", "true"): "private addresses. An instance gets a **public** one",
    **{
        (key, off): f"a pod's confinement, with `{key}: {off}`"
        for key, off in (
            *((each, "true") for each in ("hostPID", "hostIPC", "hostNetwork", "privileged")),
            ("allowPrivilegeEscalation", "true"),
            ("runAsUser", "0"),
        )
    },
    **{
        (key, kind): f"an address only inside Kubernetes, with `{key}: {kind}`"
        for key in ("serviceType", "type")
        for kind in ("LoadBalancer", "NodePort")
    },
}


def guards_turned_off(preview: Preview) -> Iterator[str]:
    for title, old, new in clusters.settings_changes(preview):
        before, places = set(_unguarded(old)), dict[str, list[str]]()
        for guard, place in (each for each in _unguarded(new) if each not in before):
            places.setdefault(guard, []).extend(filter(None, [place]))
        for guard, some in places.items():
            where = f" ({some_names(some)})" if some else ""
            yield f"**Turned off:** for {title}{where}, {guard}."
        had, has = (side.at("roles", "permissions_boundary").text for side in (old, new))
        if had and new and has != had:
            yield f"**Turned off:** for {title}, the permissions boundary {code(had)}."


def _unguarded(settings: Located) -> Iterator[tuple[str, str]]:
    """Each guard that is off, and the group that it is off in."""
    yield from ((guard, "") for guard in _among(settings, _OFF))
    for port in settings.at("allow_public").items:
        yield f"the rule that keeps the port {code(port.text)} from the whole internet", ""
    for node in clusters.nodes_in(settings):
        name = str(node.path[-1])
        yield from ((guard, name) for guard in _among(node, _OFF_IN_PODS))
        yield from ((guard, name) for guard in _overridden(node, "node_config", "pod_template"))
    yield from ((guard, "") for guard in _overridden(settings, "cluster_config", "manifest"))


def _among(settings: Located, guards: dict[tuple[str, str], str]) -> list[str]:
    return [guard for (key, off), guard in guards.items() if settings.at(key).text == off]


def _overridden(settings: Located, *overrides: str) -> Iterator[str]:
    for (key, off), guard in _OFF_IN_OVERRIDES.items():
        if any(each.text == off for name in overrides for each in settings.at(name).find_all(key)):
            yield guard
