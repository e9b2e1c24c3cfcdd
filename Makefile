PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# A file's tests share their fixtures, so each file stays in one process.
PYTEST := TF_GEN_OFFLINE=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

.PHONY: install demo test test-slow lint horovod

install: $(INSTALLED)

$(INSTALLED): setup.cfg pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --editable '.[dev,mpi]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/train_pixelcnn --preset demo --run_dir runs/demo

test: $(INSTALLED)
	$(PYTEST) -m 'not slow'

test-slow: $(INSTALLED)
	$(PYTEST) -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

horovod: $(INSTALLED)
	$(BIN)/install_horovod
