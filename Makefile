PYTHON ?= python3
BIN := .venv/bin

.PHONY: install run test test-system test-live test-clients test-drift test-packaging lint format docs bench bench-console soak fuzz lock

install: .venv/installed

.venv/installed: requirements.lock requirements-dev.lock pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --require-hashes --no-deps -r requirements-dev.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

run: install
	$(BIN)/turngate serve $(ARGS)

test: install
	$(BIN)/pytest -q -n 3 --dist loadfile $(ARGS)

test-system: install
	$(BIN)/python -m tests.services $(BIN)/pytest -q -n 2 --dist loadfile -m system $(ARGS)

test-live: install
	$(BIN)/pytest -m live -v -s tests/live $(ARGS)

test-clients: install
	$(BIN)/pytest -q -n 2 -m clients tests/clients tests/drift $(ARGS)

test-drift: install
	$(BIN)/pytest -q -m "" tests/drift $(ARGS)

test-packaging: install
	$(BIN)/pytest -q -m packaging tests/packaging $(ARGS)

docs: install
	$(BIN)/python -m scripts.reference
	$(BIN)/python -m scripts.provider_table

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

bench: install
	$(BIN)/python -m bench $(ARGS)

bench-console: install
	$(BIN)/python -m bench.console $(ARGS)

soak: install
	$(BIN)/python -m bench.soak $(ARGS)

fuzz: install
	$(BIN)/python -m fuzz $(ARGS)

# Needs uv. The runtime lock is the development lock, narrowed.
UV ?= uv
COMPILE := $(UV) pip compile --quiet pyproject.toml --universal --python-version 3.11 --all-extras \
	--generate-hashes --no-header --no-annotate
lock:
	$(COMPILE) --group dev -o requirements-dev.lock
	$(COMPILE) --constraint requirements-dev.lock -o requirements.lock
