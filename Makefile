PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint

demo: .venv/installed
	$(BIN)/ms-run examples/train_digits.py

test: .venv/installed
	$(BIN)/lit -sv --no-progress-bar test/lit
	$(BIN)/pytest -q -n auto -m 'not slow'

test-slow: .venv/installed
	$(BIN)/pytest -q -n auto -m slow

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/python scripts/link_view.py
	$(BIN)/mypy
	PYTHONPATH=build/view $(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q api dialects lowering runtime tools
	touch $@
