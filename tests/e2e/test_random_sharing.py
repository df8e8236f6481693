"""Two stacks edit, hand over and destroy at random beside a third party, while reads fail."""

import os
import random

import pytest

from tests.e2e.conftest import sandbox_or_skip
from tests.e2e.sharing import CLUSTER, DEPLOYMENT, LEASE, QUEUE, Tenant

pytestmark = pytest.mark.slow

SEED, STEPS = int(os.environ.get("SEQUENCE_SEED", "11")), int(os.environ.get("STEPS", "30"))
POLICY = ("networking.k8s.io/v1", "NetworkPolicy")
WATCHED = (QUEUE, CLUSTER, DEPLOYMENT, LEASE, POLICY, ("v1", "Namespace"))
THIRD_PARTY = [
    ("v1", "Namespace", {"name": "shared", "labels": {"owner": "them"}}, {}),
    (*QUEUE, {"name": "theirs"}, {"weight": 7}),
    (*CLUSTER, {"name": "theirs", "namespace": "shared"}, {"rayVersion": "2.9.0"}),
    (*POLICY, {"name": "clash-head", "namespace": "shared"}, {"podSelector": {}}),
]


def edit_of(chance):
    queue = chance.choice(["p", "p", "q", "theirs"])
    cluster = chance.choice(["c", "c", "d", "theirs", "clash"])
    in_queue = {f"clusters.{cluster}.queue": queue, f"queues.{queue}.existing": True}
    return chance.choice(
        [
            {f"{chance.choice(['operator', 'volcano'])}.existing": chance.random() < 0.5},
            {f"queues.{queue}": {"existing": None, "weight": chance.randint(1, 5)}},
            {f"queues.{queue}.existing": True},
            {f"queues.{queue}": None},
            {f"clusters.{cluster}.retain_on_delete": chance.random() < 0.5},
            in_queue,
            {f"clusters.{cluster}": None},
        ]
    )


def snapshot(server):
    return {
        (kind[1], obj["metadata"]["name"]): (
            obj["metadata"]["uid"],
            obj["metadata"].get("labels"),
            obj.get("spec"),
        )
        for kind in WATCHED
        for obj in server.list(*kind)
        if not obj["metadata"]["name"].startswith("apiserver-")  # its own Lease, which it renews
    }


def holder(objects, kind, name):
    """The stack that has the claim on an object, if one has."""
    claims = {
        "Lease": name,
        "Queue": f"pulumi-ray-queue-{name}",
        "RayCluster": f"pulumi-ray-workload-{name}",
        "NetworkPolicy": f"pulumi-ray-workload-{name.partition('-')[0]}",
        "Deployment": "pulumi-ray-volcano" if name.startswith("volcano") else f"pulumi-ray-{name}",
    }
    claim = objects.get(("Lease", claims.get(kind)))
    return claim and claim[2].get("holderIdentity")


def test_nothing_that_a_stack_does_not_own_is_changed_or_lost():
    chance = random.Random(SEED)
    with sandbox_or_skip(aws=False, upstream=False) as sandbox:
        server = sandbox.kubernetes
        existing = {"operator.existing": True, "volcano.existing": True}
        first = Tenant(sandbox, "a", {"namespace": "shared", "queues.p.weight": 1})
        tenants = [first, Tenant(sandbox, "b", {"namespace": "shared", **existing})]
        first.up()
        for api_version, kind, metadata, spec in THIRD_PARTY:
            identity = {"apiVersion": api_version, "kind": kind, "metadata": metadata}
            server.create(identity | {"spec": spec})
        theirs = {(kind, metadata["name"]) for _, kind, metadata, _ in THIRD_PARTY}
        history, outcomes = [], set()
        for step in range(STEPS):
            tenant, before = chance.choice(tenants), snapshot(server)
            own, settings = f"ray/{tenant.stack.name}", tenant.settings
            tenant.settings = settings | {"tags": {"owner": tenant.stack.name}}
            edit = edit_of(chance) if chance.random() < 0.88 else None
            tenant.fail_reads(chance.choice([0, 0, 0.25]), seed=step)
            command = "up" if edit else "destroy"
            result = tenant.edit(edit or {}).run(command, "--yes", "--skip-preview", check=False)
            after, wanted = snapshot(server), tenant.settings["kubernetes"]
            history.append((own, edit or command, result.returncode))
            outcomes.add("made to fail" in result.stdout or bool(result.returncode) * "refused")
            assert "Traceback" not in result.stdout, result.stdout
            assert "made to fail" in result.stdout or "already exists" not in result.stdout, (
                result.stdout
            )
            if result.returncode:
                tenant.settings = settings

            others = {key for key in before if holder(before, *key) not in (None, own)} | theirs
            assert {key: after.get(key) for key in others} == {k: before[k] for k in others}, (
                history
            )
            clusters = [key for key in after if key[0] == "RayCluster"]
            in_use = {
                (after[key][1] or {}).get("volcano.sh/queue-name")
                for key in clusters
                if holder(after, *key) != own
            }
            for (kind, name), (uid, *_) in before.items():
                is_asked = holder(before, kind, name) == own and kind != "Deployment"
                if kind == "Queue":
                    is_asked = (
                        is_asked and edit and name not in {*wanted.get("queues", {}), *in_use}
                    )
                elif not edit and kind == "RayCluster":
                    retained = settings["kubernetes"].get("clusters", {}).get(name, {})
                    is_asked = is_asked and not retained.get("retain_on_delete")
                assert is_asked or after.get((kind, name), [None])[0] == uid, (kind, name, history)
        assert outcomes == {True, "refused", ""}, history
