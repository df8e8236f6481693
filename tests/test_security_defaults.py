"""Every security default, in one table, read from what the components declare."""

import json
from fnmatch import fnmatch

import pytest
import yaml
from pulumi.runtime.rpc import _special_secret_sig as SECRET

import pulumi_ray
from pulumi_ray.core.data import dig, walk
from tests.mocks import declare

PRIVATE = ["10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16"]
KUBECONFIG = json.dumps(
    {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": "https://api.invalid"}}],
        "users": [{"name": "a", "user": {"token": "ghp_" + "hunter2" * 6}}],
    }
)
GROUP = {"workers": {"w": {"max": 2}}}
SERVICE = {"serve_config": {"applications": [{"import_path": "a:b"}]}, **GROUP}
DOMAIN = {"name": "a.example.com", "zone": "example.com"}
STACKS = {
    "ec2": {"ec2": {"clusters": {"c": {"workers": {"w": {"instance_type": "c6i.large"}}}}}},
    "eks": {
        "kubernetes": {
            "eks": {"version": "1.34", "api_access": ["203.0.113.0/24"]},
            "services": {"s": {**SERVICE, "expose": "internal", "domain": DOMAIN, "iam": {}}},
        }
    },
    "private eks": {"kubernetes": {"eks": {"version": "1.34", "api_access": []}}},
    "kubernetes": {
        "kubernetes": {
            "kubeconfig": KUBECONFIG,
            "clusters": {"c": GROUP},
            "jobs": {"j": {"entrypoint": "true", **GROUP}},
            "services": {"s": SERVICE, "balanced": {**SERVICE, "expose": "internal"}},
        }
    },
}


def inputs(kind, path="", name="*"):
    """A dotted path in the inputs of each resource of a kind, with * for each item of a list."""

    def read(declared):
        resources = [resource for resource in declared.all(kind) if fnmatch(resource.name, name)]
        return [value for resource in resources for value in at(resource.inputs, path)]

    return read


def at(value, path):
    values = [value]
    for step in filter(None, path.split(".")):
        if step == "*":
            values = [item for items in values for item in items or [None]]
        else:
            values = [dig(item, step) for item in values]
    return values


def anywhere(key):
    """The values of a key, at any depth of any resource."""
    return lambda declared: [
        value for path, value in walk(declared.custom) if path[-1:] == (key,) and value
    ]


def mapped(read, then):
    return lambda declared: [then(value) for value in read(declared)]


def count(read):
    return lambda declared: [len(read(declared))]


def cluster_yaml(path):
    text = inputs("BucketObjectv2", "content", "*-cluster-yaml")
    return lambda declared: at(yaml.safe_load(*text(declared)), path)


def statements(kind, name="*", key="policy"):
    policies = inputs(kind, key, name)
    return lambda declared: [
        statement for text in policies(declared) for statement in json.loads(text)["Statement"]
    ]


def granted(action, role="*"):
    """The statements of a role's policies that allow an action."""

    def read(declared):
        policies = [
            resource
            for resource in inputs("RolePolicy")(declared)
            if fnmatch(resource["role"], role)
        ]
        assert policies
        return [
            statement
            for policy in policies
            for statement in json.loads(policy["policy"])["Statement"]
            if statement["Effect"] == "Allow"
            and any(fnmatch(action, pattern) for pattern in statement["Action"])
        ]

    return read


def on_instances(read):
    return lambda declared: [
        statement["Condition"]["StringEquals"]
        for statement in read(declared)
        if any(arn.endswith("instance/*") or arn == "*" for arn in statement["Resource"])
    ]


def ray_clusters(path):
    places = {"RayCluster": "", "RayJob": "rayClusterSpec", "RayService": "rayClusterConfig"}
    return lambda declared: [
        value
        for kind, place in places.items()
        for value in inputs(kind, f"spec.{place}.{path}")(declared)
    ]


def pods(path):
    readers = [
        ray_clusters(f"headGroupSpec.template.spec.{path}"),
        ray_clusters(f"workerGroupSpecs.*.template.spec.{path}"),
        inputs("RayJob", f"spec.submitterPodTemplate.spec.{path}"),
    ]
    return lambda declared: [value for read in readers for value in read(declared)]


def open_ports(name):
    """The ports that a network policy opens to peers other than the workload's own pods."""
    rules = inputs("NetworkPolicy", "spec.ingress.*", name)
    return lambda declared: [
        {
            port and port["port"]
            for rule in rules(declared)
            if not all(list(peer) == ["podSelector"] for peer in rule.get("from") or [{}])
            for port in rule.get("ports") or [None]
        }
    ]


def mentions(text):
    return lambda declared: [
        text in json.dumps(shown(resource.inputs)) for resource in declared.resources
    ]


def shown(value):
    """As in the state, where a secret is encrypted."""
    if isinstance(value, dict):
        return "secret" if SECRET in value.values() else {k: shown(v) for k, v in value.items()}
    return [shown(item) for item in value] if isinstance(value, list) else value


WORKER = "available_node_types.w.node_config"
INGRESS = "SecurityGroupIngressRule"
BLOCK = "BucketPublicAccessBlock"
CONFINED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
TLS_POLICY = "service.beta.kubernetes.io/aws-load-balancer-ssl-negotiation-policy"
SCHEME = "service.beta.kubernetes.io/aws-load-balancer-scheme"
TLS_ONLY = ("Deny", "*", "s3:*", 2, {"Bool": {"aws:SecureTransport": "false"}})

# The stack, the default, what to read, and what each value that is read must be.
DEFAULTS = [
    ("ec2", "no public ACL is added", inputs(BLOCK, "blockPublicAcls"), True),
    ("ec2", "no public ACL counts", inputs(BLOCK, "ignorePublicAcls"), True),
    ("ec2", "no public policy is added", inputs(BLOCK, "blockPublicPolicy"), True),
    ("ec2", "no public policy counts", inputs(BLOCK, "restrictPublicBuckets"), True),
    (
        "ec2",
        "the bucket takes only TLS",
        mapped(
            statements("BucketPolicy"),
            lambda value: (
                value["Effect"],
                value["Principal"],
                value["Action"],
                len(value["Resource"]),
                value["Condition"],
            ),
        ),
        TLS_ONLY,
    ),
    ("ec2", "the head's disk is encrypted", inputs("Instance", "rootBlockDevice.encrypted"), True),
    (
        "ec2",
        "a worker's disk is encrypted",
        cluster_yaml(f"{WORKER}.BlockDeviceMappings.*.Ebs.Encrypted"),
        True,
    ),
    ("ec2", "the head has IMDSv2", inputs("Instance", "metadataOptions.httpTokens"), "required"),
    (
        "ec2",
        "a worker has IMDSv2",
        cluster_yaml(f"{WORKER}.MetadataOptions.HttpTokens"),
        "required",
    ),
    ("ec2", "the head has no key pair", inputs("Instance", "keyName"), None),
    ("ec2", "the head has no public address", inputs("Instance", "associatePublicIpAddress"), None),
    (
        "ec2",
        "no subnet gives a public address",
        mapped(inputs("Subnet", "mapPublicIpOnLaunch"), bool),
        False,
    ),
    ("ec2", "private subnets have no way in", inputs("Route", "gatewayId", "*-private-*"), None),
    ("ec2", "Ray uses private addresses", cluster_yaml("provider.use_internal_ips"), True),
    (
        "ec2",
        "only its own nodes connect",
        mapped(inputs(INGRESS, "referencedSecurityGroupId"), bool),
        True,
    ),
    ("ec2", "no rule opens every protocol", inputs(INGRESS, "ipProtocol"), "tcp"),
    ("ec2", "no group has inline rules", inputs("SecurityGroup", "ingress"), None),
    (
        "ec2",
        "the head has no SSH port",
        mapped(inputs(INGRESS, "fromPort", "*-head-*-from-*"), lambda port: port > 22),
        True,
    ),
    (
        "ec2",
        "the head wants the token",
        mapped(
            cluster_yaml("head_setup_commands"), lambda value: "RAY_AUTH_MODE=token" in value[0]
        ),
        True,
    ),
    (
        "ec2",
        "a worker wants the token",
        mapped(
            cluster_yaml("worker_setup_commands"), lambda value: "RAY_AUTH_MODE=token" in value[0]
        ),
        True,
    ),
    ("ec2", "the token is not in the state", inputs("Parameter", "value"), None),
    ("ec2", "no role has a managed policy", count(inputs("RolePolicyAttachment")), 0),
    (
        "ec2",
        "only AWS's services take a role",
        mapped(statements("Role", key="assumeRolePolicy"), lambda value: list(value["Principal"])),
        ["Service"],
    ),
    (
        "ec2",
        "the head launches only the stack's types",
        mapped(on_instances(granted("ec2:RunInstances")), lambda value: value["ec2:InstanceType"]),
        ["c6i.large"],
    ),
    (
        "ec2",
        "only the cluster's instances are terminated",
        mapped(on_instances(granted("ec2:TerminateInstances")), list),
        ["aws:ResourceTag/ray-cluster-name"],
    ),
    (
        "ec2",
        "the head passes only the workers' role",
        mapped(
            granted("iam:PassRole"),
            lambda value: [arn.endswith("-workers") for arn in value["Resource"]],
        ),
        [True],
    ),
    ("ec2", "the head cannot replace the token", count(granted("ssm:PutParameter", "*-head")), 0),
    (
        "ec2",
        "a worker cannot replace the token",
        count(granted("ssm:PutParameter", "*-workers")),
        0,
    ),
    ("ec2", "a worker launches nothing", count(granted("ec2:RunInstances", "*-workers")), 0),
    (
        "ec2",
        "the head writes only its status",
        mapped(
            granted("s3:PutObject", "*-head"),
            lambda value: [arn.rpartition("/")[2] for arn in value["Resource"]],
        ),
        ["status.json"],
    ),
    (
        "ec2",
        "no node reads every parameter",
        mapped(granted("ssm:GetParameter"), lambda value: "*" in str(value["Resource"])),
        False,
    ),
    (
        "ec2",
        "only one rule invokes the Lambda",
        mapped(inputs("Permission", "sourceArn"), bool),
        True,
    ),
    (
        "eks",
        "the API allows only api_access",
        inputs("Cluster", "vpcConfig.publicAccessCidrs"),
        ["203.0.113.0/24"],
    ),
    (
        "private eks",
        "the API is private",
        inputs("Cluster", "vpcConfig.endpointPublicAccess"),
        False,
    ),
    ("eks", "the private API allows only the VPC", inputs(INGRESS, "cidrIpv4"), "10.0.0.0/16"),
    (
        "eks",
        "access is by access entries",
        inputs("Cluster", "accessConfig.authenticationMode"),
        "API",
    ),
    (
        "eks",
        "no administrator is hidden",
        inputs("Cluster", "accessConfig.bootstrapClusterCreatorAdminPermissions"),
        False,
    ),
    (
        "eks",
        "the API is audited",
        mapped(
            inputs("Cluster", "enabledClusterLogTypes"),
            lambda value: {"audit", "authenticator"} <= set(value),
        ),
        True,
    ),
    (
        "eks",
        "no subnet gives a public address",
        mapped(inputs("Subnet", "mapPublicIpOnLaunch"), bool),
        False,
    ),
    ("eks", "network policies are enforced", anywhere("enable-network-policy-controller"), "true"),
    (
        "eks",
        "a pod's role is for its own account",
        mapped(
            statements("Role", "ray-s*", "assumeRolePolicy"),
            lambda value: len(value["Condition"]["StringEquals"]),
        ),
        3,
    ),
    ("eks", "HTTPS takes no old TLS", anywhere(TLS_POLICY), "ELBSecurityPolicy-TLS13-1-2-2021-06"),
    ("eks", "the token is on", ray_clusters("authOptions.mode"), "token"),
    ("kubernetes", "the kubeconfig is secret in the state", mentions("hunter2"), False),
    ("kubernetes", "the token is on", ray_clusters("authOptions.mode"), "token"),
    ("kubernetes", "no variable turns the token off", mentions("RAY_AUTH_"), False),
    ("kubernetes", "no pod runs as root", pods("securityContext.runAsNonRoot"), True),
    (
        "kubernetes",
        "each pod has seccomp",
        pods("securityContext.seccompProfile.type"),
        "RuntimeDefault",
    ),
    ("kubernetes", "no container has privileges", pods("containers.*.securityContext"), CONFINED),
    (
        "kubernetes",
        "the autoscaler has no privileges",
        ray_clusters("autoscalerOptions.securityContext"),
        CONFINED,
    ),
    ("kubernetes", "no pod uses its node's network", pods("hostNetwork"), None),
    (
        "kubernetes",
        "the head's Service is internal",
        ray_clusters("headGroupSpec.serviceType"),
        None,
    ),
    ("kubernetes", "the head has no Ingress", ray_clusters("headGroupSpec.enableIngress"), None),
    (
        "kubernetes",
        "a service has no load balancer",
        inputs("RayService", "spec.serveService", "ray-s"),
        None,
    ),
    ("kubernetes", "an internal load balancer is internal", anywhere(SCHEME), "internal"),
    (
        "kubernetes",
        "an internal load balancer allows private ranges",
        anywhere("loadBalancerSourceRanges"),
        PRIVATE,
    ),
    ("kubernetes", "each head and group has a policy", count(inputs("NetworkPolicy")), 8),
    (
        "kubernetes",
        "each policy limits ingress",
        inputs("NetworkPolicy", "spec.policyTypes"),
        ["Ingress"],
    ),
    (
        "kubernetes",
        "each rule names its peers",
        mapped(inputs("NetworkPolicy", "spec.ingress.*.from"), bool),
        True,
    ),
    (
        "kubernetes",
        "no policy allows a public range",
        mapped(anywhere("cidr"), PRIVATE.__contains__),
        True,
    ),
    ("kubernetes", "a head opens only its dashboard", open_ports("ray-[cj]-head"), {8265}),
    (
        "kubernetes",
        "only the operator reaches a dashboard",
        mapped(
            inputs(
                "NetworkPolicy", "spec.ingress.*.from.*.podSelector.matchLabels", "ray-[cj]-head"
            ),
            bool,
        ),
        True,
    ),
    ("kubernetes", "a worker opens no port", open_ports("ray-[cj]-workers"), set()),
    (
        "kubernetes",
        "a service's worker opens only Serve's port",
        open_ports("ray-[sb]*-workers"),
        {8000},
    ),
    (
        "kubernetes",
        "a patch's outputs are secret",
        lambda declared: [
            patch.options["additionalSecretOutputs"] for patch in declared.all("ServicePatch")
        ],
        ["metadata", "spec"],
    ),
]


@pytest.fixture(scope="module")
def declared():
    def environment(settings):
        return declare(
            lambda: pulumi_ray.RayEnvironment("ray", ray_version="2.61.0", **settings).outputs
        )

    return {stack: environment(settings) for stack, settings in STACKS.items()}


@pytest.mark.parametrize(
    ("stack", "read", "wanted"),
    [pytest.param(stack, *rest, id=f"{stack}: {default}") for stack, default, *rest in DEFAULTS],
)
def test_security_default(declared, stack, read, wanted):
    values = read(declared[stack])
    assert values, "nothing of the kind is declared"
    assert values == [wanted] * len(values)
