PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

# uv compiles nothing, so with this set every Pulumi run would compile the SDKs anew.
unexport PYTHONDONTWRITEBYTECODE

# Only from make's command line: an ambient variable must not choose a cluster.
CONTEXT :=
KUBERAY :=
VOLCANO :=
OPTIONS :=
SEED := 11

.PHONY: demo shell test test-slow soak quick conformance lint bench generate

demo: $(READY)  ## deploy, change and destroy stacks/Pulumi.sandbox.yaml with no account
	@$(BIN)/python -m sandbox demo $(OPTIONS)

shell: $(READY)  ## a shell in which `pulumi` talks to the sandbox
	@$(BIN)/python -m sandbox shell

test: $(READY)  ## each path once
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow and not boots" $(OPTIONS)
	$(BIN)/pytest -m "not slow and boots" $(OPTIONS)

test-slow: $(READY)  ## older versions, the examples and the sandbox itself
	$(BIN)/pytest -n 2 --dist loadfile -m "slow and not boots" $(OPTIONS)
	$(BIN)/pytest -m "slow and boots and not soak" $(OPTIONS)

soak: $(READY)  ## edits, faults and containers on booted EC2 clusters; SEED=7 reorders the edits
	SEQUENCE_SEED="$(SEED)" $(BIN)/pytest -m soak $(OPTIONS)

quick: $(READY)  ## the fast tests that start no server
	$(BIN)/pytest -n 2 --dist loadfile -m "not e2e and not slow"

conformance: $(READY)  ## the product on a real cluster: see docs/conformance.md
	CONFORMANCE_CONTEXT="$(CONTEXT)" CONFORMANCE_KUBERAY="$(KUBERAY)" CONFORMANCE_VOLCANO="$(VOLCANO)" \
	  $(BIN)/pytest tests/conformance --verbose --durations=0 --durations-min=60 $(OPTIONS)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: $(READY)  ## the figures in docs/speed.md
	$(BIN)/python -m tools.bench

generate: $(READY)  ## rewrite the files that are generated from Ray, the models and the rules
	$(BIN)/python -m tools.ray_schema
	$(BIN)/python -m tools.generate

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv==0.13.15
	$(BIN)/uv pip install --python $(BIN)/python --editable . --group dev
	@touch $@
