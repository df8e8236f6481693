"""The certificate of Volcano's webhook. The chart makes it in a Helm hook, which a Chart skips."""

import pulumi
import pulumi_kubernetes as k8s

from pulumi_ray.kubernetes.charts.values import CERTIFICATE_MAKER, certificate_job
from pulumi_ray.kubernetes.platform import VolcanoSpec
from pulumi_ray.runtime.component import Child
from pulumi_ray.runtime.inputs import with_outputs

_RBAC = "rbac.authorization.k8s.io"


def webhook_certificate(name: str, spec: VolcanoSpec, child: Child) -> pulumi.Resource:
    """The Job that makes it."""
    named: k8s.meta.v1.ObjectMetaArgsDict = {"namespace": spec.namespace, "name": CERTIFICATE_MAKER}
    opts = child()
    account = k8s.core.v1.ServiceAccount(name, metadata=named, opts=opts)
    role = k8s.rbac.v1.Role(
        name,
        metadata=named,
        rules=[{"api_groups": [""], "resources": ["secrets"], "verbs": ["create", "get", "patch"]}],
        opts=opts,
    )
    binding = k8s.rbac.v1.RoleBinding(
        name,
        metadata=named,
        role_ref={"api_group": _RBAC, "kind": "Role", "name": CERTIFICATE_MAKER},
        subjects=[
            {"kind": "ServiceAccount", "name": CERTIFICATE_MAKER, "namespace": spec.namespace}
        ],
        opts=child(depends_on=[account, role]),
    )
    return k8s.batch.v1.Job(
        name,
        metadata=named,
        spec=with_outputs(certificate_job(spec)),
        # An upgrade replaces it, which `protect` would forbid.
        opts=child(depends_on=[binding], replace_on_changes=["spec"], protect=False),
    )
