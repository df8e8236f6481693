"""Values in a place where their reader does not look, or cannot use them."""

from tests.rules.rows.serve import MOUNTING, running, serving
from tests.rules.support import cluster, env, error, group, job, service, silent, warning

ARCHIVE = {"working_dir": "file:///mnt/code/a.zip"}
GPU = {"resources": {"limits": {"nvidia.com/gpu": 1}}}


def head_service(**spec):
    return group(spec={"headService": {"spec": spec}})


FIXED_PORT = head_service(type="NodePort", ports=[{"name": "a", "port": 81, "nodePort": 30001}])

ROWS = [
    error("field-unknown", "under template.spec.", cluster(worker=group(spec={"tolerations": []}))),
    error("field-unknown", "template.spec.containers", cluster(group(spec={"volumeMounts": []}))),
    warning("no-effect", "only a container", cluster(worker=group(pod=GPU))),
    silent("a pod's own CPUs", cluster(worker=group(pod={"resources": {"limits": {"cpu": 2}}}))),
    error(
        "operator-feature",
        "Use serveConfigV2",
        service(own={"serveConfigV2": None, "serveConfig": {"importPath": "a.app"}}),
    ),
    warning("job-settings", "not a JSON", job(own={"entrypointResources": "licence: 1"})),
    warning("upgrade-shares-state", "nodePort 30001", service(FIXED_PORT)),
    warning("upgrade-shares-state", "10.0.0.5", service(head_service(clusterIP="10.0.0.5"))),
    silent("a headless Service", service(head_service(clusterIP="None"))),
    silent("a cluster's fixed port", cluster(FIXED_PORT)),
    warning("local-path", "not mounted on worker group small", running(head=MOUNTING, **ARCHIVE)),
    warning("local-path", "on the head", serving({"runtime_env": ARCHIVE}, worker=MOUNTING)),
    silent("mounted everywhere", serving({"runtime_env": ARCHIVE}, head=MOUNTING, worker=MOUNTING)),
    silent("an archive in the image", serving({"runtime_env": ARCHIVE})),
    warning("serve-config", "Write src.api:app", serving({"import_path": "./src/api.py:app"})),
    warning("env-literal", "$PATH", cluster(group(env=env(PATH="/opt/bin:$PATH")))),
    silent("Kubernetes' own reference", cluster(group(env=env(A="/a", B="/b:$(A)")))),
]
