"""Puts a release's recorded state into a new sandbox, with all that a preview will look for."""

import json
from fnmatch import fnmatch

from sandbox.kubernetes.waiting import await_ready
from tests.e2e.named import ALLOW_ALL, add_rankers_objects
from tests.support import complete_in
from tools.record_state import STATE_FILE, empty_stack


def restored(sandbox, record):
    text = (record / STATE_FILE).read_text()
    for recorded, new in _eks_again(sandbox, json.loads(text)).items():
        text = text.replace(recorded, new)
    resources = json.loads(text)
    # The preview of an update asks the API server, so the objects must be there. Not so on AWS.
    for resource in resources:
        only_edits = resource["type"].endswith("Patch") and not resource["type"].endswith(
            "NamespacePatch"
        )
        if "apiVersion" in resource.get("inputs", {}) and not only_edits:
            live = sandbox.kubernetes.create(
                _in_clear(resource["inputs"]), manager="pulumi-kubernetes"
            )
            if live["kind"] != "Deployment":  # which waits for the rest of its chart
                await_ready(sandbox.kubernetes, live, timeout=60)
    add_rankers_objects(sandbox.kubernetes)
    sandbox.aws("iam").create_policy(PolicyName="boundary", PolicyDocument=ALLOW_ALL)
    stack = empty_stack(sandbox, record)
    stack.restore(resources)
    return stack


def _in_clear(value):
    if isinstance(value, list):
        return [_in_clear(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "plaintext" in value:
        return json.loads(value["plaintext"])
    return {key: _in_clear(item) for key, item in value.items()}


def _eks_again(sandbox, resources):
    """Lets the recorded admins in to the API server. Returns what is now in place of what."""

    def outputs(kind):
        return [
            resource["outputs"]
            for resource in resources
            if fnmatch(resource["type"], f"aws:*:{kind}")
        ]

    if not outputs("Cluster"):
        return {}
    (cluster,) = outputs("Cluster")
    (role,) = (role for role in outputs("Role") if role["arn"] == cluster["roleArn"])
    sandbox.aws("iam").create_role(
        RoleName=role["name"], AssumeRolePolicyDocument=role["assumeRolePolicy"]
    )
    subnets = complete_in(sandbox)["network"]["existing"]["subnet_ids"]
    eks, on = sandbox.aws("eks"), {"enabled": True}
    created = eks.create_cluster(
        name="another",  # each one is the same API server
        roleArn=role["arn"],
        resourcesVpcConfig={"subnetIds": subnets},
        accessConfig={"authenticationMode": "API"},
        bootstrapSelfManagedAddons=False,
        computeConfig=on,
        storageConfig={"blockStorage": on},
        kubernetesNetworkConfig={"elasticLoadBalancing": on},
    )["cluster"]
    for association in outputs("AccessPolicyAssociation"):
        if association["policyArn"].endswith("AdminPolicy"):
            who = {"clusterName": created["name"], "principalArn": association["principalArn"]}
            eks.create_access_entry(**who)
            scope = {"type": "cluster"}
            eks.associate_access_policy(
                **who, policyArn=association["policyArn"], accessScope=scope
            )
    (zone,) = sandbox.aws("route53").list_hosted_zones()["HostedZones"]
    return {
        cluster["endpoint"]: created["endpoint"],
        cluster["certificateAuthority"]["data"]: created["certificateAuthority"]["data"],
        outputs("Record")[0]["zoneId"]: zone["Id"].rpartition("/")[2],
    }
