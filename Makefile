# Needs Python 3.11 or newer and make. Every target sets up what it needs in .venv.

PYTHON ?= python3
LOCKS ?= requirements
BIN := .venv/bin
UV := $(BIN)/uv
COMPILE := $(UV) pip compile pyproject.toml --quiet --universal --python-version 3.11 \
	--no-annotate --custom-compile-command "make lock"
# Compiling first keeps parallel test workers from each compiling the same kernels.
WARM_UP := $(BIN)/python -c "from fim_service.process.warm_up import warm_up; warm_up()"
# Many tests wait for servers, so three keep two cores busy.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist worksteal
BOUNDS_CHECKED := NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$(CURDIR)/.venv/bounds-checked-kernels"
KERNEL_TESTS := tests/window tests/mining tests/reading tests/recommend tests/queries/test_affinity.py \
	tests/queries/test_substitutes.py tests/hardening/test_fuzz_*.py tests/test_*.py

# Tests start hundreds of processes, and each would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(PATH):$(CURDIR)/.venv/servers/bin

.PHONY: help demo test test-tools kernels checked-kernels lint lock check-lock bench chaos
.PRECIOUS: .venv/%.installed

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /make \1: /p' Makefile

demo: .venv/runtime.installed ## Run the service on a generated shop
	$(BIN)/fim demo

test: .venv/dev.installed ## Run the tests, then the kernels' again with bounds checks on
	@$(MAKE) --no-print-directory --jobs 3 test-tools kernels checked-kernels
	$(PYTEST)
	$(BOUNDS_CHECKED) $(PYTEST) -m "not servers" -k "not (memory or public_files)" $(KERNEL_TESTS)

test-tools:
	@sh tests/install_servers.sh
	sh tests/monitoring/grafana/install.sh .venv/grafana

kernels:
	$(WARM_UP)

checked-kernels:
	$(BOUNDS_CHECKED) $(WARM_UP)

lint: .venv/dev.installed ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

bench: .venv/bench.installed ## Measure against the peers, into docs/performance.md; PARTS="counter mining"
	@sh tests/install_servers.sh
	$(BIN)/python -m benchmarks $(PARTS)

chaos: .venv/dev.installed ## Prove exactly-once under faults; SEED=1, FAULTS=200, LAYOUTS="cluster embedded"
	@sh tests/install_servers.sh
	$(WARM_UP)
	$(BIN)/python -m tests.chaos $(or $(LAYOUTS),cluster embedded) --seed $(or $(SEED),1) --faults $(or $(FAULTS),200)

# The widest set is resolved first, so that all three agree on every version.
lock: | $(UV) ## Bring the lock files in line with pyproject.toml; UPGRADE=1 takes new versions
	$(COMPILE) --group dev --group bench $(if $(UPGRADE),--upgrade) -o $(LOCKS)/bench.txt
	$(COMPILE) --group dev -c $(LOCKS)/bench.txt -o $(LOCKS)/dev.txt
	$(COMPILE) --extra avro -c $(LOCKS)/bench.txt -o $(LOCKS)/runtime.txt

check-lock: | $(UV) ## Fail if `make lock` would change anything
	@rm -rf .venv/locks && cp -R requirements .venv/locks
	@$(MAKE) --silent lock LOCKS=.venv/locks
	@diff -ru requirements .venv/locks || { echo "The lock files are stale: run make lock"; exit 1; }

$(UV):
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: try PYTHON=python3.13")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements/dev.txt uv

# uv is many times faster, but only pip reads a mirror or a certificate from pip.conf.
.venv/%.installed: requirements/%.txt pyproject.toml | $(UV)
	$(UV) pip install --quiet --python .venv -r $< -e . || $(BIN)/pip install --quiet -r $< -e .
	@touch $@
