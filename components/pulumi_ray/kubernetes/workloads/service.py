"""RayService: Serve applications, and their load balancer."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import replace

import pulumi
import pulumi_kubernetes as k8s
from typing_extensions import Unpack

from pulumi_ray.args import ServiceArgs
from pulumi_ray.core.data import Json, dig, drop_empty, merge, override
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.kubernetes.client.annotations import wait_for
from pulumi_ray.kubernetes.client.provider import supports_patches
from pulumi_ray.kubernetes.features import domain
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.workloads import grpc, updates
from pulumi_ray.kubernetes.workloads.component import Links, Workload
from pulumi_ray.kubernetes.workloads.pending_reasons import application_reports, applications
from pulumi_ray.kubernetes.workloads.rollout import POLL_SECONDS
from pulumi_ray.kubernetes.workloads.settings import ServiceSpec
from pulumi_ray.ports.addresses import grpc_address, serve_url
from pulumi_ray.runtime.inputs import as_placeholder, with_outputs
from pulumi_ray.runtime.reporting import UpdateError
from pulumi_ray.upstream import kinds
from pulumi_ray.upstream.kinds import CLUSTER

# KubeRay reports an edit as observed along with the statuses that it read before it sent the edit.
# It reads them again every two seconds.
_STALE_SECONDS = 10
# A new operator first waits for its predecessor's lease, which lasts 15 seconds.
_TAKE_OVER_SECONDS = 120


class RayServiceArgs(ServiceArgs, Links): ...


class RayService(Workload[ServiceSpec]):
    """Ray Serve applications on a Ray cluster of their own."""

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[RayServiceArgs],
    ) -> None:
        super().__init__(name, ServiceSpec, settings, opts)

    def _declare_prerequisites(self, name: str, platform: Platform) -> Platform:
        if not (self._spec.domain and self._cloud):
            return platform
        arn = self._cloud.declare_certificate(name, self._spec, self._child)
        return replace(platform, certificate=as_placeholder("certificate", arn))

    def _declare_kind(self, name: str) -> Json:
        waits = self._wait_annotations("condition=Ready", "condition=UpgradeInProgress=False")
        service = self._declare_workload(name, waits, custom_timeouts=self._timeouts())
        uid = self._awaited = self._uid(service)
        outputs: Json = {}
        if self._timeout and not pulumi.runtime.is_dry_run():
            uid = uid.apply(self._once_serving)
            outputs["object_name"] = uid.apply(lambda _: self._manifest["metadata"]["name"])
        if self._spec.expose != "cluster" and dig(self._manifest, "spec", "serveService"):
            host = self._declare_load_balancer(name, uid)
            outputs["serve_url"] = host.apply(self._serve_url)
            if port := grpc.service_port(self._spec, self._operator.version):
                outputs["serve_grpc_address"] = host.apply(lambda known: grpc_address(known, port))
        return outputs

    async def _before_applying(self) -> None:
        """Wait for an upgraded operator to adopt the cluster. It would lose an edit made before."""
        rollout, operator, before = self._rollout, self._operator, self._rollout.before
        cluster = dig(before, "status", "activeServiceStatus", "rayClusterName")
        # During an upgrade KubeRay adopts nothing, and compares an edit with the pending cluster.
        is_upgrading = dig(before, "status", "pendingServiceStatus", "rayClusterName")
        # The version of someone else's operator, or of another image, is not known for certain.
        is_version_uncertain = operator.existing or dig(operator.values, "image", "tag")
        if (
            not (before and cluster)
            or is_upgrading
            or is_version_uncertain
            or pulumi.runtime.is_dry_run()
        ):
            return
        deadline = time.monotonic() + _TAKE_OVER_SECONDS
        with rollout.reading("whether KubeRay has adopted the service's cluster"):
            while live := await rollout.get(kinds.API_VERSION, CLUSTER.name, cluster):
                adopted_by = dig(live, "metadata", "annotations", "ray.io/kuberay-version")
                if adopted_by in (None, f"v{operator.version}"):
                    return
                if time.monotonic() > deadline:
                    if not updates.edits_cluster(
                        updates.adapt_to_live(self._manifest, before), before
                    ):
                        return
                    raise UpdateError(
                        f"{rollout.name}: KubeRay {operator.version} has not adopted the service's "
                        f"cluster {cluster}, so it would skip an edit to the pods.",
                        f"Check the operator's logs in {operator.namespace}, and run this again.",
                    )
                rollout.log_pending(
                    f"KubeRay {operator.version} has yet to adopt the running cluster."
                )
                await asyncio.sleep(1)

    async def _once_serving(self, uid: str) -> str:
        """Returns `uid` once the applications run. `Ready` only means that the proxies answer."""
        deadline, path = time.monotonic() + self._timeout, ("spec", "serveConfigV2")
        rollout = self._rollout
        with rollout.reading("whether the service's applications are running"):
            live = await rollout.live() or {}
            is_edited = dig(rollout.before, *path) not in (None, dig(live, *path))
            if is_edited:
                await asyncio.sleep(_STALE_SECONDS)
                live = await rollout.live() or {}
            while (
                is_edited
                and (waiting := _unfinished_application(live))
                and time.monotonic() < deadline
            ):
                rollout.log_pending(waiting)
                await asyncio.sleep(POLL_SECONDS)
                live = await rollout.live() or {}
        rollout.report(_upgrade_unfinished(live))
        failed = next(application_reports(live, "DEPLOY_FAILED"), None)
        if failure := failed or (is_edited and _unfinished_application(live)):
            raise UpdateError(
                f"{rollout.name}: {rollout.redact(failure)}",
                "Fix serve_config, or the code that it names.",
            )
        return uid

    def _declare_load_balancer(self, name: str, uid: pulumi.Output[str]) -> pulumi.Output[str]:
        """Patches the Service that KubeRay creates, and returns the name that clients call."""
        own_name = self._manifest["metadata"]["name"]
        wanted = self._manifest["spec"]["serveService"]
        service = dig(wanted, "metadata", "name") or f"{own_name}-serve-svc"
        waits = wait_for("jsonpath={.status.loadBalancer.ingress}")
        metadata = self._patch_metadata(uid, service, waits)
        # KubeRay moves the port at an upgrade. Applied, it would stand beside the old one.
        spec = override(wanted, {"spec": {"ports": None}}) if self._spec.domain else wanted
        # KubeRay creates the Service. It edits the spec only at an upgrade, and the metadata never.
        stated = drop_empty(
            {key: dig(wanted, "metadata", key) for key in ("annotations", "labels")}
        )
        metadata = merge(with_outputs(stated), metadata)
        annotations = self._with_cleared_annotations(metadata["annotations"], service, wanted)
        balancer = k8s.core.v1.ServicePatch(
            f"{name}-load-balancer",
            # Not as an Output, which one secret or unknown value would hide as a whole.
            metadata=metadata | {"annotations": asyncio.ensure_future(annotations)},
            spec=with_outputs(dig(spec, "spec")),
            opts=self._patch_options(custom_timeouts=self._timeouts()),
        )
        # At an upgrade KubeRay overwrites that spec. If a webhook has added a class, as AWS's load
        # balancer controller does, the API server refuses the write unless it repeats the class.
        class_name = balancer.spec.apply(lambda spec: dig(spec, "load_balancer_class"))

        def repeat_class(patchable: bool) -> None:
            if patchable:
                k8s.apiextensions.CustomResourcePatch(
                    f"{name}-load-balancer",
                    api_version=self._manifest["apiVersion"],
                    kind=self._manifest["kind"],
                    metadata=self._patch_metadata(uid, own_name, {}),
                    spec=pulumi.Output.unsecret(class_name).apply(_with_class),
                    opts=self._patch_options(custom_timeouts=self._timeouts()),
                )

        supports_patches(self._cluster).apply(repeat_class)

        host: pulumi.Output[str] = balancer.status.apply(_balancer_host)
        if not (self._spec.domain and self._cloud):
            return host
        return self._cloud.declare_dns_record(name, self._spec.domain, host, self._child)

    def _serve_url(self, host: str) -> str:
        if self._spec.domain and self._cloud:
            return domain.https_url(host, self._spec, self._operator.version)
        return serve_url(host, self._spec.ports)

    async def _with_cleared_annotations(
        self, annotations: Json, service: str, wanted: Json
    ) -> Json:
        await self._begun.future()
        with self._rollout.reading("whether the load balancer has an old certificate"):
            live = await self._rollout.get("v1", "Service", service)
        return domain.cleared_annotations(wanted, live) | annotations


@rule("upgrade-unfinished")
def _upgrade_unfinished(service: Json) -> Iterator[Problem]:
    """A service's upgrade to a new cluster has finished by the end of the update."""
    if pending := dig(service, "status", "pendingServiceStatus", "rayClusterName"):
        message = f"The upgrade to the cluster {pending} has not finished, so the old one serves."
        yield warning((), message, "`pulumi-ray status` says what it waits for.")


def _balancer_host(status: object) -> str:
    address = dig(status, "load_balancer", "ingress", 0)
    return str(dig(address, "hostname") or dig(address, "ip"))


def _with_class(class_name: str | None) -> Json | None:
    return {"serveService": {"spec": {"loadBalancerClass": class_name}}} if class_name else None


def _unfinished_application(service: Json) -> str | None:
    """Says what Serve is still working on. Returns None once an application has failed."""
    statuses = {application.status for application in applications(service).values()}
    if "DEPLOY_FAILED" in statuses:
        return None
    return next(application_reports(service, *map(str, statuses - {"RUNNING"})), None)
