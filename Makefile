PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test quick lint docs

demo: .venv/installed
	$(BIN)/askwise demo

# Many tests start a new process, which is quicker with the bytecode at hand.
test: .venv/installed-dev
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

quick: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	touch $@ .venv/installed
