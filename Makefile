# `make demo` and `make test` install whatever is missing, and say what they install.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test coverage lint bench sample

demo: .venv/.demo
	@scripts/system-packages demo
	$(BIN)/costcut demo --out demo

test: .venv/.dev
	@scripts/system-packages demo test
	@scripts/conda-tools
	$(BIN)/pytest -n auto --dist worksteal

coverage: .venv/.dev
	@scripts/system-packages demo test
	@scripts/conda-tools
	$(BIN)/pytest -n auto --dist worksteal --cov

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python scripts/write-keywords --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv/.dev
	@scripts/system-packages demo test bench
	$(BIN)/pip install --quiet psutil duckdb
	$(BIN)/pip install --quiet --no-deps dcurves statsmodels patsy lifelines formulaic interface-meta wrapt autograd autograd-gamma
	$(BIN)/python benchmarks/peers.py
	$(BIN)/python benchmarks/features.py
	$(BIN)/python benchmarks/ports.py

# The sample report, and the README's picture of it.
sample: .venv/.dev
	rm -f reports/sample/report.pdf
	$(BIN)/costcut demo --format pdf --out reports/sample
	pdftoppm -r 80 -singlefile -png reports/sample/report.pdf reports/sample/page-one

$(BIN)/pip:
	@PYTHON=$(PYTHON) scripts/system-packages python
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml | $(BIN)/pip
	@echo "Installing costcut and its Python packages into .venv"
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	@PYTHON=$(PYTHON) scripts/system-packages demo test
	@echo "Installing costcut, rpy2, Dask and the test tools into .venv"
	RPY2_CFFI_MODE=ABI $(BIN)/pip install --quiet --editable ".[r,cluster,geo,sql]" --group dev
	$(BIN)/pip install --quiet --no-deps --group scipy-stubs
	@touch $@ .venv/.demo
