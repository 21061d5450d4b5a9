# Each target sets up what it needs in .venv, with pip, so that pip's mirror and certificate settings apply.

NEW_ENOUGH := import sys; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell for p in python3 python python3.14 python3.13 python3.12 python3.11; do \
	$$p -c '$(NEW_ENOUGH)' 2>/dev/null && echo $$p && exit; done; echo python3)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
MODEL ?= local

.PHONY: help demo test lint bench lock

help:
	@echo 'make demo   watch a model on this machine call two functions'
	@echo 'make test   run the tests (ARGS="-m \"not local\"" leaves out those that need the model)'
	@echo 'make lint   run ruff and mypy'
	@echo 'make bench  measure what toolhand itself costs (ARGS="loop cli" picks rows; see benchmarks/README.md)'
	@echo 'make lock   bring requirements.lock in step with pyproject.toml (ARGS=--upgrade for newer versions)'

demo: .venv/.demo
	$(BIN)/toolhand ask examples/arithmetic.py "What is (121 * 3) + 42?" -m $(MODEL)

test: .venv/.dev
	$(BIN)/python -m pytest $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

lock: .venv/.pip
	$(INSTALL) uv
	$(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --all-extras --group dev \
		--custom-compile-command "make lock" --output-file requirements.lock $(ARGS)

.venv/.pip:
	@$(PYTHON) -c '$(NEW_ENOUGH)' 2>/dev/null || { \
		echo "toolhand needs Python 3.11 or newer, and found: $$($(PYTHON) --version 2>&1)" >&2; \
		echo "Install one, or name it: make $(MAKECMDGOALS) PYTHON=/path/to/python3.11" >&2; exit 1; }
	$(PYTHON) -m venv .venv
	@touch $@

.venv/.demo: .venv/.pip pyproject.toml requirements.lock
	@echo "Installing toolhand and its local model engine into .venv"
	$(INSTALL) --constraint requirements.lock --editable ".[local]"
	@touch $@

.venv/.dev: .venv/.pip pyproject.toml requirements.lock
	@echo "Installing toolhand, its extras and the development tools into .venv"
	$(INSTALL) --requirement requirements.lock --editable ".[all]"
	@touch .venv/.demo $@

.venv/.bench: .venv/.dev
	@echo "Installing the peers that the benchmarks compare with into .venv"
	$(INSTALL) "pip>=25.1"
	$(INSTALL) --constraint requirements.lock --group bench
	@touch $@
