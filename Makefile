# `make run` and `make test` each set up .venv first, with the tested versions.
SHELL := bash
.SHELLFLAGS := -o pipefail -c
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# Ray has no release for Python 3.15, and its tests skip without it.
RAY_EXTRA := import sys; print(",ray" * (sys.version_info < (3, 15)))

# fastText takes minutes to compile, so the other packages are installed meanwhile.
MAKEFLAGS += --jobs=2

.PHONY: run test quick test-oldest lint

run: .venv/base.stamp
	$(BIN)/python -m spacy project run all .
	@echo; echo "Predictions for new texts:"
	@printf '%s\n' "You charged my card twice this month" "The parcel still has not arrived" \
		"The app crashes when I open my basket" \
		| $(BIN)/spacy-tmn predict training/sample/model-best - --format lines --output-format csv \
		| cut -d, -f1-3

test: .venv/dev.stamp
	$(BIN)/python -m pytest -n 2

quick: .venv/dev.stamp
	$(BIN)/python -m pytest -n 2 -m "not slow"

# The tests, with the lowest version of each requirement that pyproject.toml accepts.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	sed -n '/^dependencies/,/^]/s/ *"\([^>]*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml > .venv-oldest/floors.txt
	.venv-oldest/bin/pip install --quiet --constraint .venv-oldest/floors.txt --editable ".[dev]"
	.venv-oldest/bin/python -m pytest -n 2 -m "not slow" --ignore tests/compare

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base.stamp: pyproject.toml constraints.txt $(wildcard spacy_tmn/runtime/*.p[xy][xi] spacy_tmn/runtime/*.h) | $(BIN)/python
	$(INSTALL) --editable . build
	touch $@

.venv/extras.stamp: .venv/base.stamp
	$(INSTALL) --editable ".[dev,transformers,peers$$($(BIN)/python -c '$(RAY_EXTRA)')]"
	touch $@

.venv/wheels: | $(BIN)/python
	$(BIN)/python -m pip wheel --quiet --constraint constraints.txt --no-deps --wheel-dir $@.tmp fasttext
	mv $@.tmp $@

.venv/dev.stamp: .venv/extras.stamp .venv/wheels
	$(INSTALL) .venv/wheels/*.whl --editable ".[compare]"
	touch $@
