# Needs Python 3.11 or later, make and git. Everything else goes into .venv.
PYTHON ?= $(shell scripts/choose-python)
# Tests spend part of their time waiting, so two cores are kept busy by four.
JOBS ?= 4
# By default the files with the fewest tests go last, and those are the slowest.
SPREAD := --dist loadfile --no-loadscope-reorder
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# Tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install test test-s3 lint bench soak pins

demo: install
	$(BIN)/pcx-supervisor demo

install: .venv/has-pcx

test: .venv/has-dev .venv/has-programs
	$(BIN)/pytest -n $(JOBS) $(SPREAD) $(ARGS)

# `make test` gives these tests moto's S3 server. This gives them a real one.
WEED := .venv/seaweedfs/bin/weed
test-s3: .venv/has-dev $(WEED)
	PCX_TEST_WEED="$(CURDIR)/$(WEED)" $(BIN)/pytest -m s3 -n $(JOBS) $(SPREAD) $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-bench .venv/has-wrk
	$(BIN)/python -m benchmarks $(ARGS)

soak: .venv/has-dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

# Needs uv. The files name versions only, so they work with any package index.
COMPILE := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
pins:
	$(COMPILE) pyproject.toml --group dev --group bench -o requirements-bench.txt
	$(COMPILE) pyproject.toml --group dev -c requirements-bench.txt -o requirements-dev.txt
	$(COMPILE) pyproject.toml -c requirements-dev.txt -o requirements.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-pcx: pyproject.toml requirements.txt | $(BIN)/python
	$(PIP) -r requirements.txt
	$(PIP) --no-deps --editable .
	@touch $@

.venv/has-dev: requirements-dev.txt .venv/has-pcx
	$(PIP) -r requirements-dev.txt
	@touch $@

.venv/has-bench: requirements-bench.txt .venv/has-dev
	$(PIP) -r requirements-bench.txt
	@touch $@

.venv/has-programs: | $(BIN)/python
	scripts/need-program chromium chromium
	scripts/need-program chromium-headless-shell chromium-headless-shell
	scripts/need-program systemd-analyze systemd
	@touch $@

$(WEED): | $(BIN)/python
	@command -v micromamba >/dev/null || { echo "micromamba, which installs SeaweedFS, is not on the PATH." >&2; exit 1; }
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venv/seaweedfs" --override-channels -c conda-forge seaweedfs=4.18

.venv/has-wrk: | $(BIN)/python
	scripts/need-program wrk wrk
	@touch $@
