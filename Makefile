# Needs only Python 3.11 or later. Everything is installed under $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PYTEST ?= -n auto --dist loadfile
# With this set, every process that a test starts would compile the libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs benchmarks clean

demo: $(VENV)/.with-
	$(BIN)/whyfit demo -o report.html

# With COVERAGE=1 compiled kernels count too, and must also reach the floor on their own.
test: $(VENV)/.with-test
ifdef COVERAGE
	$(BIN)/coverage erase
	COVERAGE_CORE=sysmon $(BIN)/coverage run -m pytest $(PYTEST)
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report
	$(BIN)/coverage report --include="$$(grep -rl --include='*.py' '^@kernel' src | paste -sd, -)" --format=total
else
	$(BIN)/python -m pytest $(PYTEST)
endif

lint: $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.with-docs
	PATH="$(abspath $(BIN)):$$PATH" mkdocs build --strict

# The newest peers need Python 3.12 or later. See docs/benchmarks.md.
benchmarks: $(VENV)/.with-benchmarks

clean:
	find src -name __pycache__ -prune -exec rm -r {} +

# uv installs in seconds, where pip takes minutes.
$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/.with-: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -e .
	touch $@

$(VENV)/.with-%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python -e ".[$*]"
	touch $@
