name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0 # the upgrade test boots a head with the code of an earlier release
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # As root, so that the sandbox can boot instances in namespaces.
      - run: sudo env "PATH=$PATH" .ci/run

  quick:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    strategy:
      matrix:
        python: ["3.10", "3.14"] # the oldest and the newest that are supported
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: make quick

  soak:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0 # one test boots a head with the code of an earlier release
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: sudo env "PATH=$PATH" CI=true make soak

  conformance:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - {kuberay: "", volcano: ""}  # the defaults
          - {kuberay: 1.5.1, volcano: 1.11.0}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0  # one test deploys with an earlier release
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: pulumi/actions@v7  # with no command, it only installs the CLI
      - uses: helm/kind-action@v1
        with:
          cluster_name: ray
      - run: make conformance CONTEXT=kind-ray KUBERAY=${{ matrix.kuberay }} VOLCANO=${{ matrix.volcano }}
