PYTHON ?= python3
BIN := .venv/bin
# Tests start many processes, which should not each compile the package again.
PYTEST := PYTHONDONTWRITEBYTECODE= OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

.PHONY: bench demo fuzz test test-engines test-failures test-install test-slow lint protos

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.installed

demo: .venv/.installed
	$(BIN)/hushtally demo

test: .venv/.dev
	$(PYTEST) -m "not install and not engines and not slow" --ignore tests/engines --ignore tests/failures

test-slow: .venv/.dev
	$(PYTEST) -m slow

test-failures: .venv/.dev
	$(PYTEST) tests/failures

test-install: .venv/.dev
	$(BIN)/pytest -q -n 2 -m install tests/test_install.py

# Google's clients slow every import of Beam, so they get an environment of their own.
.engines/.installed: pyproject.toml deploy/flink/pom.xml tests/engines/pom.xml tests/engines/install.sh | $(BIN)/python
	tests/engines/install.sh
	$(PYTHON) -m venv .engines/venv
	.engines/venv/bin/python -m pip install --quiet --editable '.[dev,gcp]'
	touch $@

test-engines: .engines/.installed
	tests/engines/isolated.sh .engines/venv/bin/pytest -q -m engines

# The peers need an older NumPy.
.bench/.installed: pyproject.toml
	$(PYTHON) -m venv .bench
	.bench/bin/python -m pip install --quiet --editable '.[bench]'
	touch $@

bench: .bench/.installed
	OPENBLAS_NUM_THREADS=1 .bench/bin/python -m benchmarks.speed
	OPENBLAS_NUM_THREADS=1 .bench/bin/python -m benchmarks.history

fuzz: .venv/.installed
	$(BIN)/python -m pip install --quiet --editable '.[fuzz]'
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.fuzz.batches -max_total_time=90 -artifact_prefix=.venv/

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# The mapped include path gives the module the name that pickle will look for.
protos: .venv/.dev
	$(BIN)/python -m grpc_tools.protoc -Ihushtally/wire=protos --python_out=. --pyi_out=. \
		hushtally/wire/report.proto
