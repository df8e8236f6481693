"""`check` and a real API server validate the same broken manifests, and what is made of them."""

import json
from collections import Counter
from functools import cache

import pytest
import yaml

from pulumi_ray.core.problems import errors
from pulumi_ray.formats.cluster_context import context_of_manifests
from pulumi_ray.rules import FIELD_RULES, check_manifest
from sandbox.kubernetes import ApiError, api_server
from sandbox.kubernetes.client import address
from sandbox.kubernetes.waiting import await_ready
from tests.e2e.children import children
from tests.e2e.conftest import skip_if_unavailable
from tests.rules.mutations import MANIFESTS, manifest_mutations, sample

# The other rules speak for KubeRay, Volcano and Ray, which refuse more than the API server does.
FOR_THE_API_SERVER = {*FIELD_RULES, "field-unknown", "pod-resources", "operator-feature"}


@pytest.fixture(scope="module")
def refusal(upstream, tmp_path_factory):
    """Why the API server refuses a manifest or one of its children, if it does."""

    @cache
    def of_child(text):
        child = json.loads(text)
        try:
            if child["kind"] == "Service":  # a dry run would not try its nodePort
                server.delete(*address(server.create(child)))
            else:
                server.create(child, dry_run=True)
        except ApiError as error:
            if error.status != 403:
                return str(error)
            # This cluster lacks something that the pod names. A template is spared that look-up.
            template = {"template": {"metadata": child["metadata"], "spec": child.pop("spec")}}
            return of_child(json.dumps(child | template | {"kind": "PodTemplate"}))

    def of_manifest(manifest):
        try:
            stored = server.create(manifest, dry_run=True)
        except ApiError as error:
            if error.status != 404:
                return str(error)
            name = {"name": manifest["metadata"]["namespace"]}  # another cluster may have it
            return of_child(json.dumps({"apiVersion": "v1", "kind": "Namespace", "metadata": name}))
        return next(filter(None, (of_child(json.dumps(child)) for child in children(stored))), None)

    with skip_if_unavailable(), api_server(tmp_path_factory.mktemp("api-server")) as server:
        server.install_crds("kuberay-operator", "1.7.0")
        server.install_crds("volcano", "1.15.1")
        cron = (upstream / "kuberay-1.7.0/ray.io_raycronjobs.yaml").read_text()
        await_ready(server, server.apply(yaml.load(cron, yaml.CSafeLoader), force=True), 60)
        yield of_manifest


def our_errors(manifest):
    return errors(check_manifest(manifest, context_of_manifests([], "1.7.0")))


def test_check_and_the_api_server_accept_the_originals(refusal):
    for manifest in MANIFESTS:
        assert (refusal(manifest), our_errors(manifest)) == (None, [])


def test_check_and_the_api_server_refuse_the_same_mutations(refusal):
    chosen = sample(manifest_mutations(), 120)
    verdicts, disagreements = Counter(), []
    for mutation in chosen:
        manifest = mutation.applied()
        theirs, ours = refusal(manifest), our_errors(manifest)
        rules = {problem.rule for problem in ours}
        if (theirs and not ours) or (not theirs and rules & FOR_THE_API_SERVER):
            disagreements.append(f"{mutation}\n  {theirs or ours[0].message}")
        verdicts["refused" if theirs else f"accepted, with errors from {sorted(rules)}"] += 1
    print(*verdicts.most_common(), sep="\n")
    assert not disagreements, "\n".join(sorted(disagreements))
    assert len(chosen) / 2 < verdicts["refused"] < len(chosen)
