# Every target sets up what it needs, in .venv. It takes Python 3.10 to 3.12.
PYTHON ?= $(firstword $(foreach v,3.12 3.11 3.10,$(shell python$(v) -c '' 2>/dev/null && echo python$(v))) python3)
VENV ?= .venv
BIN := $(VENV)/bin
# A first look, quickest first: each reference file, and one model.
FIRST_CASES := $(addprefix cases/reference/,multi-grad.yaml neighbor-exchange.yaml scalar-loss.yaml \
	unique.yaml::row-split reluv2.yaml) cases/models/moe.yaml

.PHONY: run test lint library schema

## run: compile a few cases of the library, or `make run CASES=my/cases`
run: $(VENV)/.installed
	$(BIN)/shardcase run $(or $(CASES),$(FIRST_CASES)) --allow-import
	@$(if $(CASES),,echo 'These were a few of the cases in cases/. `make library` runs them all.')

## test: the test suite
test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

## lint: style, types, the import rules, and that the schema is current
lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/shardcase schema | diff -u schema/case.schema.json -

## library: every case under cases/ that needs no MindFormers
library: $(VENV)/.installed
	$(BIN)/shardcase run cases -k "not mindformers" --allow-import --no-cache $(FLAGS)

## schema: generate schema/case.schema.json from the models
schema: $(VENV)/.installed
	$(BIN)/shardcase schema > schema/case.schema.json

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q runner
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q runner
	touch $@ $(VENV)/.installed
