PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv-lowest/bin
ONE_THREAD := OMP_NUM_THREADS=1 POLARS_MAX_THREADS=1
PYTEST := pytest -q -n 2 --dist worksteal
COMPILE := uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate --all-extras pyproject.toml

.PHONY: demo test test-lowest lint docs installs golden validate trial bench pins

demo: .venv/evenhand
	$(BIN)/evenhand demo

test: .venv/installed
	$(ONE_THREAD) $(BIN)/$(PYTEST)

test-lowest: .venv-lowest/installed
	$(ONE_THREAD) $(LOWEST)/python -m benchmarks.golden
	$(ONE_THREAD) $(LOWEST)/$(PYTEST)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

# The references come from the source, which Sphinx does not watch, so every build starts afresh.
docs: .venv/installed
	rm -rf site
	$(BIN)/sphinx-build -q --fail-on-warning --conf-dir docs/site docs site

installs:
	$(PYTHON) scripts/check_installs.py

golden: .venv/installed
	$(BIN)/python -m benchmarks.golden

validate: .venv/installed
	$(BIN)/python -m benchmarks.validate
	$(BIN)/python -m benchmarks.inferred_race
	$(BIN)/python -m benchmarks.inferred_proxies
	$(BIN)/python -m benchmarks.race_regressions 40
	$(BIN)/python -m benchmarks.life
	$(BIN)/python -m benchmarks.monitoring

trial: .venv/installed
	$(BIN)/python -m benchmarks.trial --jobs 2

# A missed target fails the whole, but only once every table has been printed.
bench: .venv-bench/installed
	status=0; for each in memory busy limits everywhere speed; do \
		.venv-bench/bin/python -m benchmarks.$$each || status=1; \
	done; exit $$status

# Needs uv on PATH. The lowest pins are made afresh, since uv would keep any that still meet the floors.
pins:
	$(COMPILE) --group docs --group lint --group test -o requirements.txt
	$(COMPILE) --group test --resolution lowest-direct --upgrade -o requirements-lowest.txt

.venv/evenhand: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c requirements.txt -e .
	touch $@

# The extras and the tools go into the same environment.
.venv/installed: .venv/evenhand
	$(BIN)/pip install -q -r requirements.txt
	touch $@

.venv-lowest/installed: pyproject.toml requirements-lowest.txt
	$(PYTHON) -m venv .venv-lowest
	$(LOWEST)/pip install -q -r requirements-lowest.txt -e .
	touch $@

# The peers are large, so they get an environment of their own.
.venv-bench/installed: pyproject.toml requirements.txt benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install -q -c requirements.txt -r benchmarks/requirements.txt -e ".[explain,pdf]"
	touch $@
