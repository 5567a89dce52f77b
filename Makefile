PYTHON ?= python3
BIN := .venv/bin

.PHONY: run demo test quick simulate explore lint bench chaos real-model check-wheel docs catalogue recordings renew-recordings lock

run: .venv/run.stamp
	$(BIN)/watchkeeper run $(ARGS)

demo: .venv/run.stamp
	$(BIN)/watchkeeper demo

# In the order of their paths, so that the modules of a package come together and share its DSH and browsers.
# Much of the time goes in waiting for a host, so it takes four workers to fill two cores.
test: .venv/dev.stamp
	$(BIN)/pytest -n 4 --no-loadscope-reorder $(ARGS)

quick: .venv/dev.stamp
	$(BIN)/pytest -n auto -m 'not dsh and not opencode and not codex and not browser' $(ARGS)

simulate: .venv/dev.stamp
	$(BIN)/python -m tests.simulation $(if $(SEED),--seed $(SEED),--seeds $(or $(SEEDS),1000))

explore: .venv/dev.stamp
	$(BIN)/python -m tests.machines.exploration --upsets $(or $(UPSETS),2)

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/dev.stamp
	$(BIN)/python -m tests.docs

catalogue: .venv/dev.stamp
	$(BIN)/python -m tests.catalogue

check-wheel: .venv/dev.stamp
	$(BIN)/pytest tests/install/check_wheel.py $(ARGS)

bench: .venv/dev.stamp .venv/bench.stamp
	$(BIN)/python -m benchmarks $(ARGS)

chaos: .venv/dev.stamp
	$(BIN)/python -m tests.chaos $(ARGS)

real-model: .venv/dev.stamp
	@$(BIN)/python -m tests.real_model $(ARGS)

recordings: .venv/dev.stamp
	$(BIN)/python -m tests.replays.record $(ARGS)

renew-recordings: .venv/dev.stamp
	$(BIN)/python -m tests.replays.renew

lock: .venv/run.stamp
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --all-extras --no-header --no-annotate --python-version 3.11 \
		pyproject.toml --output-file constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/run.stamp: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/%.stamp: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
