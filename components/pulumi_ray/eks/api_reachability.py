"""Whether the machine that runs Pulumi reaches a cluster's API, and if not, why."""

import asyncio
import ipaddress
import time
from collections.abc import Iterator
from shutil import which

import pulumi

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.public_ip import public_address
from pulumi_ray.eks.settings import EksSpec
from pulumi_ray.kubernetes.client.reads import ApiError, get_with_kubeconfig
from pulumi_ray.runtime.engine import in_thread
from pulumi_ray.upstream import karpenter

# Access entries, a new `api_access` and Auto Mode's CRDs all take effect after EKS has answered.
PATIENCE_SECONDS = 300

_REFUSED = (401, 403)


def program_problems() -> Iterator[Problem]:
    if not which("aws"):
        message = "the AWS CLI is not on PATH, and Pulumi logs in to the cluster with it."
        yield Problem((), message, "Install it, here and in CI.")


async def outside_ranges(spec: EksSpec) -> str | None:
    """This machine's public address, if it is known to be in none of the ranges."""
    if not spec.public_ranges or not (address := await in_thread(public_address)):
        return None
    is_inside = any(address in ipaddress.ip_network(each) for each in spec.public_ranges)
    return None if is_inside else str(address)


async def warn_if_outside(name: str, spec: EksSpec, endpoint: pulumi.Output[str]) -> None:
    """For a cluster that does not exist yet. One that does is simply asked."""
    if not await endpoint.is_known() and (address := await outside_ranges(spec)):
        pulumi.log.warn(
            f"{name}: api_access does not hold this machine's address, {address}. An update from "
            f"here would make the cluster, and then fail to reach it.\n  Add {address}/32, unless "
            "updates run elsewhere."
        )


async def until_reachable(name: str, spec: EksSpec, kubeconfig: str) -> None:
    """The provider tries only once, and then names no cause. A preview does not wait."""
    is_preview = pulumi.runtime.is_dry_run()
    deadline = time.monotonic() + (0 if is_preview else PATIENCE_SECONDS)
    while True:
        try:
            await get_with_kubeconfig(
                kubeconfig, f"/apis/{karpenter.API_VERSION}/nodepools?limit=1"
            )
            return
        except ApiError as error:
            if time.monotonic() >= deadline:
                message = f"{name}: the cluster's API cannot be used from here: {error}\n  "
                message += await _remedy(spec, error)
                if is_preview:
                    pulumi.log.warn(message)
                    return
                raise pulumi.RunError(message) from None
            pulumi.log.info(f"Waiting for the cluster's API: {error}", ephemeral=True)
            await asyncio.sleep(5)


async def _remedy(spec: EksSpec, error: ApiError) -> str:
    if error.status in _REFUSED:
        return "Check that `aws sts get-caller-identity` names its creator or one of its admins."
    if error.status:
        return "Check the cluster's health in the EKS console, and run this again."
    address = await outside_ranges(spec)
    missing = f"{address}/32" if address else "this machine's address"
    return f"Add {missing} to api_access. `pulumi up --skip-preview` applies that first."
