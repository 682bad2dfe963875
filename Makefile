PYTHON ?= python3
WORKERS ?= 5
VENV := .venv
BIN := $(VENV)/bin

.PHONY: install demo test large lint manifests neighbours real-nodes chaos versions drains oracle oracle-oldest oracle-newest bench

# Tests start the program hundreds of times, and PYTHONDONTWRITEBYTECODE would have it compiled for each.
install: $(VENV)/installed
	@$(BIN)/python -m compileall -q src

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/kube-rebalancer demo

$(BIN)/prometheus: | $(VENV)/installed
	tests/install-prometheus $(BIN)

# Each worker has a sandbox. There are more workers than cores, since much of a test is waiting.
# Collecting first compiles the tests once for all of them.
test: install $(BIN)/prometheus
	@PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --collect-only --quiet $(ARGS) >/dev/null || true
	$(BIN)/pytest --numprocesses=$(WORKERS) --maxschedchunk=1 -m 'not large' $(ARGS)

large: install
	$(BIN)/pytest --numprocesses=2 -m large $(ARGS)
	SEED_FACTOR=3 $(BIN)/pytest --numprocesses=2 tests/unit/planning tests/unit/files $(ARGS)

# As root, for the image.
neighbours: install $(BIN)/prometheus
	tests/neighbours/install-buildah
	$(BIN)/pytest tests/neighbours $(ARGS)

# As root, for the nodes' namespaces and cgroups.
real-nodes: install
	tests/real_nodes/install
	$(BIN)/pytest tests/real_nodes $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

manifests: install
	$(BIN)/python deploy/crd.py
	$(BIN)/python deploy/render.py
	$(BIN)/python deploy/reference.py

# Two workers for the kills, and one for each way of moving.
chaos: install
	$(BIN)/pytest --numprocesses=7 -rfEP tests/cluster/run/test_crashes.py tests/cluster/run/test_faults.py -k random \
		--kills=100 --faults=50 --timeout=3600 $(ARGS)
	$(BIN)/pytest --numprocesses=5 -rfEP tests/cluster/run/test_drain_faults.py --drain-faults=150 --timeout=3600 $(ARGS)
	$(BIN)/pytest --numprocesses=5 -rfEP tests/cluster/run/test_killed_nights.py --nights=100 $(ARGS)
	$(MAKE) real-nodes ARGS="-k kill_during_a_withdrawal"

versions: install
	for version in 1.31.4 1.32.2 1.32.3 1.33.4 1.34.0 1.34.3; do \
		$(BIN)/pytest --kubernetes=$$version -k 'bin_packing or budget or permissions or rollout' $(ARGS) \
			tests/cluster/moves/test_steering.py tests/cluster/moves/test_direct_steering.py || exit; \
	done

drains: install
	$(BIN)/pytest -s tests/oracle/test_drain_forecast.py tests/oracle/test_resilience.py --timeout=900 \
		--drains=50 --first-seed=500 $(ARGS)

oracle: install
	$(MAKE) --jobs=2 --output-sync oracle-oldest oracle-newest

oracle-oldest:
	$(BIN)/pytest -s tests/oracle/test_agreement.py --oracle-pods=2500 --kubernetes=1.31.4 $(ARGS)

oracle-newest:
	$(BIN)/pytest -s tests/oracle/test_agreement.py --oracle-pods=2500 --kubernetes=1.34.3 --first-seed=1000 $(ARGS)

bench: install
	$(BIN)/python -m benchmarks $(if $(DESCHEDULER),--descheduler=$(DESCHEDULER)) $(ARGS)
