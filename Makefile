PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint lock

demo: .venv/has-base
	$(BIN)/headend demo

test: .venv/has-test
	$(BIN)/pytest -q -n 3 --dist loadfile -m "not slow"

test-slow: .venv/has-test
	$(BIN)/pytest -q -n 2 --dist loadfile -m slow

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header \
		--no-annotate pyproject.toml -o requirements.lock

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-base: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install --quiet -c requirements.lock -e .
	touch $@

# has-test, has-lint and has-bench each add the extra of that name.
.venv/has-%: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install --quiet -c requirements.lock -e '.[$*]'
	touch $@
