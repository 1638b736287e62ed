# `make run` and `make test` each set up .venv first, with the tested versions.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test lint

run: .venv/base.stamp
	$(BIN)/python -m spacy project run all .
	@echo; echo "Predictions for new texts:"
	@printf '%s\n' "You charged my card twice this month" "The parcel still has not arrived" \
		"The app crashes when I open my basket" \
		| $(BIN)/spacy-tmn predict training/sample/model-best - --format lines --output-format csv

test: .venv/dev.stamp
	$(BIN)/python -m pytest -n 2

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable . build
	touch $@

.venv/dev.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev,transformers,ray,compare]"
	touch $@ .venv/base.stamp
