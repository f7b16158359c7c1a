PYTHON ?= python3
BIN := .venv/bin
LOWEST := build/lowest

.PHONY: demo test test-slow test-lowest test-torch lint

demo: .venv/installed
	$(BIN)/ms-run examples/train_digits.py

test: .venv/installed
test-lowest: $(LOWEST)/installed
test-lowest: BIN = $(LOWEST)/bin
test test-lowest:
	$(BIN)/lit -sv --no-progress-bar test/lit
	$(BIN)/pytest -q -n auto -m 'not slow'

test-slow: .venv/installed
	$(BIN)/pytest -q -n auto -m slow

test-torch: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[torch]' expecttest
	$(BIN)/pytest -q -n auto test/api/pytorch
	$(BIN)/python scripts/check_torch_operators.py --samples 2

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/python scripts/link_view.py
	$(BIN)/mypy
	PYTHONPATH=build/view $(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable '.[dev]'
	.venv/bin/python -m compileall -q api dialects lowering runtime tools
	touch $@

$(LOWEST)/installed: .venv/installed scripts/lowest_versions.py
	$(PYTHON) -m venv --clear $(LOWEST)
	.venv/bin/python scripts/lowest_versions.py > $(LOWEST)/requirements.txt
	$(LOWEST)/bin/python -m pip install --quiet --requirement $(LOWEST)/requirements.txt --editable '.[test]'
	touch $@
