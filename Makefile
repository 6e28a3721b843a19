# docs/install.md explains PYTHON, TORCH and TORCH_INDEX.
BIN := .venv/bin
INSTALL := $(or $(PYTHON),python3) scripts/install.py
PYTEST := $(BIN)/python -m pytest

.PHONY: run ui install install-dev lint test test-services acceptance bench docs constraints

run: install  ## Everything, on your files (ARGS="FILE...") or on the built-in sample
	$(BIN)/fingerprint run $(ARGS)

ui: install  ## Dagster and MLflow
	$(BIN)/fingerprint ui $(ARGS)

install:
	@$(INSTALL)

install-dev:
	@$(INSTALL) dev,simulate,team

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(PYTEST) --numprocesses 2 --dist loadfile

test-services: install-dev  ## Needs chromium, redis-server, PostgreSQL and docker-compose
	$(PYTEST) -m "services and not acceptance" --numprocesses 2 --dist loadfile

acceptance: install-dev  ## Full training, twenty kills and clean installs
	$(PYTEST) -m acceptance --numprocesses 2 --dist loadfile

bench: install-dev  ## On made-up data, or on your own export: ARGS="--export FILE"
	$(BIN)/python -m benchmarks $(ARGS)

docs: install
	$(BIN)/python docs/settings_page.py > docs/settings.md
	$(BIN)/python docs/setting_keywords.py > fingerprint_dag/api/keywords.py

constraints: install-dev
	{ head -n 1 constraints.txt; $(BIN)/python -m pip freeze --exclude-editable | sed 's/+.*//' | grep -Ev '^(nvidia-|cuda-|triton=)'; } > constraints.new
	mv constraints.new constraints.txt
