PYTHON ?= python3
BIN := .venv/bin
TREE := build/tree

.PHONY: demo test lint tree

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: .venv/installed
	$(BIN)/python examples/word_count.py

test: lint
	$(BIN)/pytest --numprocesses auto --quiet

lint: .venv/installed tree
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	MYPYPATH=$(TREE) $(BIN)/mypy --package soac
	PYTHONPATH=$(TREE) $(BIN)/lint-imports --no-cache

# The five source folders as the one package that they install as, for tools that walk directories.
tree:
	@mkdir -p $(TREE)/soac
	@find -L $(TREE)/soac -maxdepth 1 -type l -delete
	@ln -sf $(abspath $(wildcard api/*) ir compiler codegen runtime) $(TREE)/soac/
