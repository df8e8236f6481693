from tests.support import documents, imported


def test_upstreams_samples_import_to_what_the_api_server_accepts(sandbox, upstream):
    api = sandbox.kubernetes
    api.install_crds("kuberay-operator", "1.7.0")
    samples = sorted(upstream.glob("kuberay-1.7.0/samples/*.yaml"))
    # Two of them open a Service, which `import` leaves to the user to allow.
    is_open = ("separate-ingress", "custom-serve-service")
    opened = ["gcs", "dashboard", "client", "serve"]

    def settings(sample):
        allowed = {"allow_public": opened} if sample.stem.endswith(is_open) else {}
        return imported(sample.read_text()).settings | allowed

    accepted = [
        api.apply(manifest, dry_run=True)
        for sample in samples
        for manifest in documents(settings(sample)).values()
    ]
    assert len(accepted) >= len(samples) > 20
