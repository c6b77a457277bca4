# `make demo` and `make test` set up everything they need in .venv.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint bench gpu-check

demo: $(READY)
	$(BIN)/orbital-bench run demo

test: $(READY)
	$(BIN)/pytest --numprocesses auto --dist loadfile -rfEs $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# pytest's log handlers would switch on torch's structured logs, and slow tracing down.
bench: $(READY)
	$(BIN)/pytest benchmarks -p no:logging $(ARGS)

gpu-check: $(READY)
	$(BIN)/python -m benchmarks.gpu_check $(ARGS)

# torchattacks pins a `requests` that MOABB rejects. Only tests and benchmarks use it, and they need neither.
$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	$(BIN)/pip install --quiet --no-compile --no-deps torchattacks==3.5.1
	touch $@
