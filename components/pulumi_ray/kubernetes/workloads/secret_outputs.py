"""Takes each secret Output in a workload's `env` to its pods through a Secret.

Whether an Output is secret shows only once it has resolved. So the manifest gets both forms of a
variable, of which one drops out, and the Secret is declared beside the program.
"""

import hashlib
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Generic, TypeVar

import pulumi
import pulumi_kubernetes as k8s

from pulumi_ray.core.data import Json, dig, merge, without_nulls
from pulumi_ray.core.placeholders import (
    ABSENT,
    DeferredEntry,
    DeferredText,
    Unknown,
    as_preview,
    placeholder,
    unknowns,
)
from pulumi_ray.kubernetes import labels
from pulumi_ray.kubernetes.workloads.pod_settings import Pods
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from pulumi_ray.runtime.inputs import parsed_output, with_outputs
from pulumi_ray.runtime.outputs import as_output
from pulumi_ray.upstream.kinds import KINDS

W = TypeVar("W", bound=WorkloadSpec)
# A pod's label that changes with its Secrets, since a running process keeps its environment.
VERSION_LABEL = "pulumi-ray/secrets"
_DATA = ["data", "stringData"]


class _Variable:
    """An Output in `env`, and its Secret if it needs one."""

    def __init__(self, output: Unknown, key: str, secret_name: str, declare: Callable[..., Any]):
        self._output, self._source = output, pulumi.Output.from_input(output.source)
        self._reference = {"secretKeyRef": {"name": secret_name, "key": key}}
        self.secret = as_output(self._declare(key, declare))
        """The resource, or None."""
        self.public = replace(output, source=self._if_secret("", self._source))
        """Stands for the Output everywhere else, and is empty if that is secret."""
        self.reference = Unknown(output.label, self._if_secret(self._reference, None))
        self.version = Unknown(output.label, as_output(self._secret_uid()))

    async def _declare(self, key: str, declare: Callable[..., Any]) -> Any:
        # A preview also shows it for an unknown value, which the update may find to be secret.
        if await self._source.is_secret() or not await self._source.is_known():
            return declare({key: pulumi.Output.secret(parsed_output(self._output))})
        return None

    async def secret_value(self) -> str | None:
        return (
            await parsed_output(self._output).future() if await self._source.is_secret() else None
        )

    def _if_secret(self, then: object, otherwise: object) -> pulumi.Output[Any]:
        async def choose() -> object:
            if await self._source.is_secret():
                await self.secret_value()  # a value that is refused stops the whole workload
                return then
            return otherwise if await self._source.is_known() else self._source

        return as_output(choose())

    async def _secret_uid(self) -> object:
        """Returns the Secret's uid, which changes with the value and, unlike a digest, hides it."""
        if not (secret := await self.secret.future()):
            return None
        if not await secret.id.is_known():  # a dry run's uid is not the one that it will get
            return pulumi.UNKNOWN
        return dig(await secret.metadata.future(), "uid")


class SecretOutputs(Generic[W]):
    def __init__(
        self, name: str, object_name: str, spec: W, child: Callable[..., pulumi.ResourceOptions]
    ) -> None:
        self._name, self._object_name, self._original, self._child = name, object_name, spec, child
        self._variables: dict[str, _Variable] = {}  # by the name of the Secret
        self.spec = spec.model_copy(
            update={
                "env": self._public_env("", spec.env),
                "head": self._public_group("head", spec.head),
                "workers": {
                    key: self._public_group(f"workers.{key}", group)
                    for key, group in spec.workers.items()
                },
            }
        )
        """The settings with no secret in `env`. Only `with_references` brings those to the pods."""
        secrets = pulumi.Output.all(*(variable.secret for variable in self._variables.values()))
        self.resources = secrets.apply(lambda declared: [*filter(None, declared)])
        """A list to depend on."""

    def _public_group(self, group_path: str, group: Pods) -> Pods:
        return group.model_copy(update={"env": self._public_env(group_path, group.env)})

    def _public_env(self, group_path: str, env: dict[str, str]) -> dict[str, str]:
        public = dict(env)
        for key, value in env.items():
            for output in unknowns(value):
                shared = unknowns(self._original.env.get(key))
                is_inherited = any(other.source is output.source for other in shared)
                secret_name = self._secret_name("" if is_inherited else group_path, key)
                if secret_name not in self._variables:
                    declare = partial(self._declare, secret_name)
                    self._variables[secret_name] = _Variable(output, key, secret_name, declare)
                public[key] = placeholder(self._variables[secret_name].public)
        return public

    def _secret_name(self, group_path: str, key: str) -> str:
        """Each variable has a Secret of its own, so that a new one disturbs no other."""
        digest = hashlib.sha256(
            f"{self._original.kind.section} {group_path} {key}".encode()
        ).hexdigest()
        words = re.findall("[a-z0-9]+", key.lower()[:40])
        return "-".join([self._object_name, "env", *words, digest[:8]])

    def _declare(self, secret_name: str, data: Json | None, **options: Any) -> pulumi.Resource:
        suffix = secret_name.removeprefix(self._object_name)
        return k8s.core.v1.Secret(
            self._name + suffix,
            metadata=with_outputs(labels.metadata(self._object_name, self._original, suffix)),
            string_data=data,
            opts=self._child(
                replace_on_changes=_DATA,  # also with enableSecretMutable
                delete_before_replace=True,
                **options,
            ),
        )

    def with_references(self, manifest: Json, *, versioned: bool = True) -> Json:
        """Returns a manifest of `spec` in which each secret variable refers to its Secret.

        If `versioned`, it is known only once the Secrets exist.
        """
        by_public = {variable.public: variable for variable in self._variables.values()}
        if not by_public:
            return manifest
        manifest = dict(without_nulls(manifest))  # a copy, to edit
        for template in _pod_templates(manifest).values():
            versions = []
            for entry in _env(template):
                for unknown in unknowns(dig(entry, "value")):
                    if variable := by_public.get(unknown):
                        entry.update(_value_or_reference(entry["value"], variable.reference))
                        versions.append(variable.version)
            # A job that has run is not run again for a new credential.
            if versioned and versions and not self._original.kind.runs_once:
                template["metadata"] = _with_version(template.get("metadata"), versions)
        return manifest

    async def keep_in_use(self, users: list[Json]) -> list[pulumi.Resource]:
        """Declare the earlier Secrets without which a pod of these live objects could not start."""
        selector, in_use = labels.selector(self._object_name, self._original), set()
        for user in users:
            for group_path, template in _pod_templates(user).items():
                if selector.items() <= (dig(template, "metadata", "labels") or {}).items():
                    for entry in _env(template):
                        ours = {
                            self._secret_name(scope, entry["name"]) for scope in ("", group_path)
                        }
                        in_use |= ours & {dig(entry, "valueFrom", "secretKeyRef", "name")}
        current = {
            name for name, variable in self._variables.items() if await variable.secret.future()
        }
        earlier = sorted(in_use - current)
        return [self._declare(name, None, ignore_changes=_DATA) for name in earlier]

    async def values(self) -> list[str]:
        """Returns the secrets, to mask in what the cluster reports: a traceback may quote one."""
        values = [await variable.secret_value() for variable in self._variables.values()]
        return list(filter(None, values))


def _value_or_reference(value: str, reference: Unknown) -> Json:
    return {
        "value": DeferredEntry(
            value, lambda text, source: ABSENT if source else text, value, reference
        ),
        "valueFrom": DeferredEntry(value, lambda source: source or ABSENT, reference),
    }


def _with_version(metadata: object, versions: list[Unknown]) -> Any:
    def label(uids: list[str | None]) -> object:
        text = " ".join(filter(None, uids))
        return hashlib.sha256(text.encode()).hexdigest()[:16] if text else ABSENT

    def labelled(known: object, uids: list[str | None]) -> object:
        return merge(known, {"labels": {VERSION_LABEL: label(uids)}}) if any(uids) else known

    shown = versions[0].text
    if isinstance(dig(metadata, "labels"), dict):
        return merge(metadata, {"labels": {VERSION_LABEL: DeferredEntry(shown, label, versions)}})
    # An override has an Output or a null there.
    return DeferredText(shown, labelled, metadata, versions)


def _pod_templates(workload: Json) -> dict[str, Json]:
    """Returns the pod templates, by the dotted paths of their groups' settings."""
    cluster = dig(workload, *KINDS[workload["kind"]].cluster_path)
    workers = _items(dig(cluster, "workerGroupSpecs"))
    return {"head": dig(cluster, "headGroupSpec", "template")} | {
        f"workers.{as_preview(dig(group, 'groupName'))}": dig(group, "template")
        for group in workers
    }


def _env(template: object) -> list[Json]:
    return _items(dig(template, "spec", "containers", 0, "env"))


def _items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
