PYTHON ?= python3
BIN := .venv/bin
# Tests start many processes, which should not each compile the package again.
PYTEST := PYTHONDONTWRITEBYTECODE= OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

OTHER_CLIENTS := typescript go java

.PHONY: bench bench-clients build-clients demo fuzz lint lint-clients lint-python-client protos
.PHONY: test test-clients test-cloud test-engines test-failures test-install test-python-client test-slow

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
	$(PYTEST) -m "not install and not engines and not slow and not clients" --ignore tests/cloud --ignore tests/engines --ignore tests/failures

test-slow: .venv/.dev
	$(PYTEST) -m "slow and not clients" --ignore tests/cloud --ignore tests/failures

test-failures: .venv/.dev
	$(PYTEST) tests/failures

test-install: .venv/.dev
	$(BIN)/pytest -q -n 2 -m install tests/test_install.py

build-clients:
	set -e; for each in $(OTHER_CLIENTS); do $(MAKE) -C clients/$$each build; done

# A file's tests share a fleet, which two workers would each have to play.
test-clients: .venv/.dev build-clients
	set -e; for each in $(OTHER_CLIENTS); do $(MAKE) -C clients/$$each test; done
	$(PYTEST) --dist loadfile -m clients --ignore tests/cloud

test-python-client: .venv/.dev
	$(PYTEST) tests/clients -k python

# Google's clients slow every import of Beam, so they get an environment of their own.
.engines/.installed: pyproject.toml deploy/flink/pom.xml tests/engines/pom.xml tests/engines/install.sh | $(BIN)/python
	tests/engines/install.sh
	$(PYTHON) -m venv .engines/venv
	.engines/venv/bin/python -m pip install --quiet --editable '.[dev,gcp,s3]'
	touch $@

test-engines: .engines/.installed
	tests/engines/isolated.sh .engines/venv/bin/pytest -q -m engines --ignore tests/cloud

.engines/.cloud: .engines/.installed $(wildcard tests/cloud/install.sh tests/cloud/*/go.mod tests/cloud/*/*.go)
	tests/cloud/install.sh
	touch $@

test-cloud: .engines/.cloud
	tests/engines/isolated.sh .engines/venv/bin/pytest -q -m cloud tests/cloud

# The peers need an older NumPy.
.bench/.installed: pyproject.toml
	$(PYTHON) -m venv .bench
	.bench/bin/python -m pip install --quiet --editable '.[bench]'
	touch $@

bench: .bench/.installed
	set -e; for each in speed mechanism_speed many_windows history collect end_to_end; do \
		OPENBLAS_NUM_THREADS=1 .bench/bin/python -m benchmarks.$$each; \
	done

bench-clients: .venv/.dev build-clients
	$(BIN)/python -m benchmarks.clients

fuzz: .venv/.installed
	$(BIN)/python -m pip install --quiet --editable '.[fuzz]'
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.fuzz.batches -max_total_time=90 -artifact_prefix=.venv/

lint: .venv/.dev lint-python-client
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

lint-python-client: .venv/.dev
	$(BIN)/ruff check clients/python
	$(BIN)/ruff format --check clients/python
	cd clients/python && ../../$(BIN)/mypy --strict hushtally_client driver.py examples
	$(BIN)/mypy --strict clients/conformance/run.py

lint-clients:
	set -e; for each in $(OTHER_CLIENTS); do $(MAKE) -C clients/$$each lint; done

# The mapped include path gives the module the name that pickle will look for.
protos: .venv/.dev
	$(BIN)/python -m grpc_tools.protoc -Ihushtally/wire=protos --python_out=. --pyi_out=. \
		hushtally/wire/report.proto hushtally/wire/relay.proto
