from tests.support import documents, imported


def test_upstreams_samples_import_to_what_the_api_server_accepts(sandbox, upstream):
    api = sandbox.kubernetes
    api.install_crds("kuberay-operator", "1.7.0")
    samples = sorted(upstream.glob("kuberay-1.7.0/samples/*.yaml"))
    accepted = [
        api.apply(manifest, dry_run=True)
        for sample in samples
        for manifest in documents(imported(sample.read_text()).settings).values()
    ]
    assert len(accepted) >= len(samples) > 20
