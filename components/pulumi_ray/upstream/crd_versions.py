"""Which versions of KubeRay's CRDs have which fields, each written as Type.field.

It is complete from KubeRay 1.5 on. For earlier versions it has KubeRay's own fields.
"""

from functools import cache

from packaging.version import Version

from pulumi_ray.upstream.versions import KUBERAY

ALPHA_VERSION = "v1alpha1"

_ADDED = {
    "1.1": """RayClusterSpec.suspend WorkerGroupSpec.numOfHosts RayJobSpec.activeDeadlineSeconds
        RayJobSpec.submissionMode""",
    "1.2": "RayJobSpec.backoffLimit RayJobSpec.submitterConfig",
    "1.3": """RayClusterSpec.gcsFaultToleranceOptions RayClusterSpec.managedBy
        WorkerGroupSpec.idleTimeoutSeconds WorkerGroupSpec.suspend RayJobSpec.deletionPolicy
        RayJobSpec.managedBy RayServiceSpec.excludeHeadPodFromServeSvc
        RayServiceSpec.upgradeStrategy""",
    "1.4": "AutoscalerOptions.version",
    "1.5": """HeadGroupSpec.labels HeadGroupSpec.resources WorkerGroupSpec.labels
        WorkerGroupSpec.resources RayJobSpec.deletionStrategy
        RayServiceSpec.rayClusterDeletionDelaySeconds
        RayServiceUpgradeStrategy.clusterUpgradeOptions""",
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
# The version that dropped each, and what took its place.
_REMOVED = {
    "EphemeralVolumeSource.readOnly": ("1.0", "Set it on the mount."),
    "ServiceSpec.ipFamily": ("1.0", "Use ipFamilies."),
    "ServiceSpec.topologyKeys": ("1.0", "Use trafficDistribution."),
    "PodResourceClaim.source": ("1.3", "Move its contents up a level."),
    "HeadGroupSpec.replicas": ("1.1", "Remove it: there is always one head."),
    "RayJobSpec.runtimeEnv": ("1.1", "Use runtimeEnvYAML."),
    "RayServiceSpec.serveConfig": ("1.1", "Use serveConfigV2."),
    "RayJobSpec.deletionPolicy": ("1.5", "Use deletionStrategy."),
    "PodSpec.workloadRef": ("1.7", "Use schedulingGroup."),
}
_REQUIRED_BEFORE = {
    "HeadGroupSpec.rayStartParams": "1.4",
    "WorkerGroupSpec.rayStartParams": "1.4",
    "DeletionCondition.jobStatus": "1.6",
    "GcsFaultToleranceOptions.redisAddress": "1.7",
}
# v1alpha1 has had none of KubeRay's additions since 1.0, but for this one.
_ALSO_IN_ALPHA = "RayClusterSpec.suspend"
_KUBERNETES_TYPES = ("Pod",)
_REQUIRED_IN_ALPHA = (
    "HeadGroupSpec.rayStartParams",
    "WorkerGroupSpec.rayStartParams",
    "RayJobSpec.entrypoint",
)

Fixes = dict[str, dict[str, str]]  # by type and field


def _by_type(fixes: dict[str, str]) -> Fixes:
    nested: Fixes = {}
    for name, fix in fixes.items():
        owner, field = name.split(".")
        nested.setdefault(owner, {})[field] = fix
    return nested


@cache
def lacking(kuberay: str, alpha: bool = False) -> Fixes:
    """The fields that this operator's CRD does not have, and what to do about each."""
    version, fixes = Version(kuberay), {}
    for first, names in _ADDED.items():
        for name in names.split():
            if version < Version(first):
                fixes[name] = f"Use KubeRay {first} or later, or remove it."
            elif alpha and name != _ALSO_IN_ALPHA and not name.startswith(_KUBERNETES_TYPES):
                fixes[name] = "Use apiVersion: ray.io/v1."
    if version < Version(KUBERAY.below):
        fixes |= dict.fromkeys(_AHEAD.split(), "Remove it: it is newer than KubeRay's CRDs.")
    fixes |= {name: fix for name, (last, fix) in _REMOVED.items() if version >= Version(last)}
    return _by_type(fixes)


@cache
def demanded(kuberay: str, alpha: bool = False) -> Fixes:
    """The fields that this operator's CRD requires and the newest does not."""
    fixes = dict.fromkeys(_REQUIRED_IN_ALPHA if alpha else (), "Add it, or use ray.io/v1.")
    for name, first in _REQUIRED_BEFORE.items():
        if Version(kuberay) < Version(first):
            fixes[name] = f"Add it, or use KubeRay {first} or later."
    return _by_type(fixes)
