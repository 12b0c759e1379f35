PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint validate bench pins

demo: .venv/installed
	$(BIN)/evenhand demo

test: .venv/installed
	$(BIN)/pytest -q -n 2

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

validate: .venv/installed
	$(BIN)/python -m benchmarks.validate

bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks.speed
	.venv-bench/bin/python -m benchmarks.memory

# Needs uv on PATH.
pins:
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate --all-extras pyproject.toml -o requirements.txt

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.txt
	$(BIN)/pip install -q --no-deps -e .
	touch $@

# The peers are large, so they get an environment of their own.
.venv-bench/installed: pyproject.toml requirements.txt benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install -q -c requirements.txt -r benchmarks/requirements.txt -e .
	touch $@
