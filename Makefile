# Needs Rust, Python 3.10 or later, and make. Everything else goes into $(VENV).

PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

# maturin, clippy and the tests must all see one Python, or Cargo rebuilds Polars for each.
export VIRTUAL_ENV := $(abspath $(VENV))
export PYO3_PYTHON := $(BIN)/python

.PHONY: demo test test-oldest bench build

# Leaves report.html. ARGS go to the polars-tice command:
# make demo ARGS="estimate visits.parquet --labeled diagnosed --by site --features age bmi"
demo: $(VENV)/demo.installed build
	$(BIN)/python examples/demo.py $(ARGS)

test: $(VENV)/test.installed build
	cargo fmt --check
	cargo clippy --locked --all-targets --features plugin -- -D warnings
	cargo test --locked
	cargo run --locked --features polars --example sites
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/pytest $(ARGS)

# The same tests on the lowest versions that pyproject.toml allows: make test-oldest PYTHON=python3.10
test-oldest: build
	$(PYTHON) -m venv --clear $(VENV)/oldest
	.ci/install $(VENV)/oldest/bin/python oldest
	PYTHONPATH=$(abspath python) $(VENV)/oldest/bin/python -m pytest $(ARGS)

bench: $(VENV)/bench.installed build
	cargo bench --locked --bench kernels
	for script in end_to_end interfaces model large many_labels accuracy; do $(BIN)/python benches/$$script.py || exit; done

build: $(VENV)/demo.installed
	$(BIN)/maturin develop --release --locked

$(VENV)/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
