PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
PYTEST := $(BIN)/python -m pytest

.PHONY: run ui lint test test-services acceptance bench docs constraints

run: .venv/installed  ## Everything, on your files (ARGS="FILE...") or on the built-in sample
	$(BIN)/fingerprint run $(ARGS)

ui: .venv/installed  ## Dagster and MLflow
	$(BIN)/fingerprint ui $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(PYTEST) --numprocesses 2 --dist loadfile

test-services: .venv/installed-dev  ## Needs chromium, redis-server, PostgreSQL and docker-compose
	$(PYTEST) -m "services and not acceptance"

acceptance: .venv/installed-dev  ## Full training, twenty kills and clean installs
	$(PYTEST) -m acceptance

bench: .venv/installed-dev  ## On made-up data, or on your own export: ARGS="--export FILE"
	$(BIN)/python -m benchmarks $(ARGS)

docs: .venv/installed
	$(BIN)/python docs/settings_page.py > docs/settings.md

constraints: .venv/installed-dev
	{ head -n 1 constraints.txt; $(BIN)/python -m pip freeze --exclude-editable | sed 's/+.*//'; } > constraints.new
	mv constraints.new constraints.txt

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	$(BIN)/python -m compileall -q fingerprint_dag
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev,simulate,team]'
	$(BIN)/python -m compileall -q fingerprint_dag
	touch $@ .venv/installed
