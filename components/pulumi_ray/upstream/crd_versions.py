"""Which versions of KubeRay's CRDs have which fields, each written as Type.field.

It starts at KubeRay 1.5, the oldest that is supported.
"""

from functools import cache

from packaging.version import Version

from pulumi_ray.upstream.versions import KUBERAY

_ADDED = {
    "1.5.1": "RayClusterSpec.authOptions",
    "1.6": """AuthOptions.enableK8sTokenAuth AuthOptions.secretName RayClusterSpec.upgradeStrategy
        DeletionCondition.jobDeploymentStatus RayJobSpec.preRunningDeadlineSeconds
        RayServiceSpec.managedBy PodCertificateProjection.userAnnotations PodSpec.workloadRef""",
    "1.7": """AutoscalerOptions.args AutoscalerOptions.command GcsFaultToleranceOptions.backend
        GcsFaultToleranceOptions.storage HeadGroupSpec.ingressOptions WorkerGroupSpec.priority
        RayClusterSpec.historyServerOptions RayClusterSpec.networkPolicy RayClusterSpec.tlsOptions
        RayServiceSpec.suspend RayCronJobSpec.timeZone PodSpec.schedulingGroup""",
}
# Kubernetes has these, and no release of KubeRay has caught up.
_AHEAD = """ClusterTrustBundleProjection.user ConfigMapVolumeSource.defaultUser
    DownwardAPIVolumeFile.user DownwardAPIVolumeSource.defaultUser EmptyDirVolumeSource.mode
    GRPCAction.mode HTTPGetAction.protocol KeyToPath.user PodCertificateProjection.user
    PodSpec.evictionResponders ProjectedVolumeSource.defaultUser SecretVolumeSource.defaultUser
    ServiceAccountTokenProjection.user VolumeMount.bindMountOptions"""
# Fields of older examples, which no supported version has, and what took their place.
_OBSOLETE = {
    "EphemeralVolumeSource.readOnly": "Set it on the mount.",
    "ServiceSpec.ipFamily": "Use ipFamilies.",
    "ServiceSpec.topologyKeys": "Use trafficDistribution.",
    "PodResourceClaim.source": "Move its contents up a level.",
    "HeadGroupSpec.replicas": "Remove it: there is always one head.",
    "RayJobSpec.runtimeEnv": "Use runtimeEnvYAML.",
    "RayServiceSpec.serveConfig": "Use serveConfigV2.",
    "RayJobSpec.deletionPolicy": "Use deletionStrategy.",
}
_REMOVED = {"PodSpec.workloadRef": ("1.7", "Use schedulingGroup.")}
_REQUIRED_BEFORE = {
    "DeletionCondition.jobStatus": "1.6",
    "GcsFaultToleranceOptions.redisAddress": "1.7",
}

Fixes = dict[str, dict[str, str]]  # by type and field


def _by_type(fixes: dict[str, str]) -> Fixes:
    nested: Fixes = {}
    for name, fix in fixes.items():
        owner, field = name.split(".")
        nested.setdefault(owner, {})[field] = fix
    return nested


@cache
def absent_fields(kuberay: str) -> Fixes:
    """Returns the fields that this operator's CRD does not have, and what to do about each."""
    version, fixes = Version(kuberay), dict(_OBSOLETE)
    for first, names in _ADDED.items():
        if version < Version(first):
            fixes |= dict.fromkeys(names.split(), f"Use KubeRay {first} or later, or remove it.")
    if version < Version(KUBERAY.below):
        fixes |= dict.fromkeys(_AHEAD.split(), "Remove it: it is newer than KubeRay's CRDs.")
    fixes |= {name: fix for name, (last, fix) in _REMOVED.items() if version >= Version(last)}
    return _by_type(fixes)


@cache
def required_fields(kuberay: str) -> Fixes:
    """Returns the fields that this operator's CRD requires and the newest does not."""
    fixes = {}
    for name, first in _REQUIRED_BEFORE.items():
        if Version(kuberay) < Version(first):
            fixes[name] = f"Add it, or use KubeRay {first} or later."
    return _by_type(fixes)
