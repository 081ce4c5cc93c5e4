# Each target installs what it needs into a virtual environment of its own making.

PYTHON ?= python3
VENV ?= .venv

# cuda13 from driver 580 on, cuda12 for an older driver, and empty with no GPU.
CUDA ?= $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null \
	| awk -F. '/^[0-9]+\./ { print ($$1 >= 580 ? "cuda13" : "cuda12"); exit }')
CUDA := $(CUDA)

# A stamp file for each dependency group that is installed; a change of GPU installs it again.
INSTALLED := installed-$(or $(CUDA),cpu)
INSTALL = $(@D)/bin/python -m pip install --quiet --no-compile \
	--editable '.$(if $(CUDA),[$(CUDA)])' --group $* $(MORE_GROUPS) && touch $@

.PHONY: demo test lint benchmark
.NOTPARALLEL:

demo: $(VENV)/$(INSTALLED)-demo
	$(VENV)/bin/python examples/demo.py

# For example: make test ARGS="-k binning"
test: $(VENV)/$(INSTALLED)-test
	$(VENV)/bin/python -m pytest -n 2 $(ARGS)

lint: $(VENV)/$(INSTALLED)-test
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# For example: make benchmark ARGS="training --tables tall --policies leafwise"
benchmark: $(VENV)/$(INSTALLED)-benchmarks
	@$(VENV)/bin/python -m benchmarks $(or $(ARGS),training)

# The tests compile GPU kernels on every machine. With a GPU, the CUDA extra brings the compiler.
$(VENV)/$(INSTALLED)-test: MORE_GROUPS = --group lint $(if $(CUDA),,--group cuda-compiler)

$(VENV)/$(INSTALLED)-%: pyproject.toml $(VENV)/created
	$(INSTALL)

$(VENV)/created:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("Python 3.14 or later is needed: set PYTHON")'
	$(PYTHON) -m venv $(@D)
	@touch $@
