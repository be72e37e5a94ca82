PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTEST := $(BIN)/pytest -q -n auto --dist loadfile

.PHONY: run setup test test-slow test-all interpreters interop lint bench
run: $(INSTALLED)
	$(BIN)/workbench $(ARGS)

setup: $(INSTALLED)

test: $(INSTALLED)
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(INSTALLED)
	$(PYTEST) -m slow $(ARGS)

test-all: $(INSTALLED)
	$(PYTEST) $(ARGS)

interpreters: $(INSTALLED)
	$(BIN)/python -m tests.interop.interpreters
	$(BIN)/python -m tests.interop.harbor_base

interop: interpreters
	$(PYTEST) tests/interop $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m tests.benchmarks $(ARGS)

# uv is much quicker, but does not read pip's settings for a mirror.
$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".[dev]" \
		|| $(BIN)/python -m pip install --quiet --editable ".[dev]"
	$(BIN)/python -m compileall -q workbench
	touch $@
