PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# An NVIDIA driver brings in the CUDA libraries and NCCL. A cluster's login node has no driver: give GPU=1 there.
GPU := $(shell $(PYTHON) -c 'import ctypes; ctypes.CDLL("libcuda.so.1")' 2>/dev/null && echo 1)
ifeq ($(GPU),1)
EXTRAS := dev,mpi,cuda
INSTALLED := $(VENV)/.installed-cuda
NCCL := --nccl
else
EXTRAS := dev,mpi
INSTALLED := $(VENV)/.installed
NCCL := $(if $(filter 0,$(GPU)),--no_nccl)
endif
# A file's tests share their fixtures, so each file stays in one process.
PYTEST = TF_GEN_OFFLINE=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile
REFERENCE_TESTS := tests/*/test_reference.py tests/core/test_styles.py \
	tests/pixelsnail/test_pixelsnail.py::test_reference tests/dual/test_dual.py::test_reference

.PHONY: install demo test test-slow test-oldest test-install lint horovod

install: $(INSTALLED)

$(INSTALLED): setup.cfg pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --editable '.[$(EXTRAS)]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/train_pixelcnn --preset demo --run_dir runs/demo

test: $(INSTALLED)
	$(PYTEST) -m 'not slow'

test-slow: $(INSTALLED)
	$(PYTEST) -m slow

# The reference cases on the oldest supported TensorFlow, which needs Python 3.10 or 3.11.
.venv-oldest/.installed: setup.cfg pyproject.toml
	test -x .venv-oldest/bin/pip || $(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet tensorflow==2.15.1 pytest pytest-xdist --editable .
	touch $@

test-oldest: BIN := .venv-oldest/bin
test-oldest: .venv-oldest/.installed
	$(PYTEST) -k 'reference or not slow' $(REFERENCE_TESTS)

test-install:
	PYTHON=$(PYTHON) .ci/check_install

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

horovod: $(INSTALLED)
	$(BIN)/install_horovod $(NCCL)

# These need no GPU, but take too long for CI. The last two need root; docs/install.md and docs/slurm.md say why.
.PHONY: test-nccl test-images test-slurm
test-nccl:
	$(MAKE) horovod VENV=.venv-nccl GPU=1

test-images: $(INSTALLED)
	docker/buildah.sh cpu $(BUILDAH_FLAGS)
	docker/buildah.sh gpu $(BUILDAH_FLAGS)

test-slurm: horovod
	tests/slurm/in_cluster.sh $(BIN)/python -m pytest tests/slurm/check_batch_script.py
