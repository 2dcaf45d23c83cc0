PYTHON ?= python3
LATEST_PYTHON ?= python3.13
BIN := .venv/bin

.PHONY: demo test lint docs tutorials installs test-latest test-oldest bench

demo: .venv/installed
	$(BIN)/python tutorials/demo.py

test: .venv/installed-test
	$(BIN)/python -m pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Runs the tutorials whose data are in $SCDHA_DATA.
docs: .venv/installed-dev
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/sphinx-build -q -W -E docs site

# Checks the outputs of that run.
tutorials: docs
	$(BIN)/python -m pytest tutorials/test_tutorials.py

installs: .venv/installed-dev
	bash .ci/installs

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks.clustering

# The newest libraries. pyproject.toml turns deprecation warnings from our own calls into errors.
test-latest:
	$(LATEST_PYTHON) -m venv .venv-latest
	.venv-latest/bin/pip install -q --upgrade -e '.[test]' scanpy anndata pandas
	.venv-latest/bin/python -m pytest

# The oldest libraries that pyproject.toml allows.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	$(PYTHON) .ci/minimums.py > .venv-oldest/minimums.txt
	.venv-oldest/bin/pip install -q -c .venv-oldest/minimums.txt -e '.[test]'
	.venv-oldest/bin/python -m pytest

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[$*]'
	touch $@
