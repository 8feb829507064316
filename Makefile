PYTHON ?= python3
BIN := .venv/bin
CORE := bot envs execution forecast learners portfolio report rewards search settings sim \
	trading training walkforward
# A file stays on one worker, so that its tests share their backtests and replays.
PYTEST := $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test quick lint

demo: .venv/.installed
	$(BIN)/reinforge demo

test: .venv/.installed
	$(PYTEST)

# The core's tests, without those that train for long or start processes.
quick: .venv/.installed
	$(PYTEST) -m 'not slow' $(wildcard $(addprefix tests/,$(CORE)))

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Reinforge needs Python 3.11 or newer: run make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
