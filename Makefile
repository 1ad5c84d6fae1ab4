# Every target sets up what it needs, in .venv and build/.
PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)
# Python compiles only the modules that are used, and each of them once.
unexport PYTHONDONTWRITEBYTECODE
PIP := $(VENV)/bin/python -m pip install --quiet --no-compile

SOURCES := $(shell find ffi builtins_c plugins pyruntime cmake -name '*.[ch]' -o -name '*.hpp' \
                        -o -name '*.cmake') \
           CMakeLists.txt pyproject.toml setup_cffi.py
C_FILES = $(shell find . \( -name '.?*' -o -name build \) -prune -o \
                         \( -name '*.[ch]' -o -name '*.cc' -o -name '*.hpp' \) -print)

.PHONY: demo test test-quick test-slow bench bench-threads lint format develop clean

demo: $(VENV)/installed
	python examples/voice_activity/demo.py $(if $(WAV),"$$WAV")

# Two processes, between which tests/conftest.py divides the folders. PARALLEL= runs one.
PARALLEL ?= --numprocesses=2 --dist=loadgroup

test: develop
	pytest $(PARALLEL) $(ARGS)

# For a run that takes in the slow tests too.
WITH_SLOW := -m 'not large and not gpu'

test-slow: develop
	pytest $(PARALLEL) -m slow $(ARGS)

# For the edit loop: a part of each area, without the tests that compile much or start processes.
QUICK := values calls/test_functions.py calls/test_registry.py loading/test_loading.py \
         loading/test_reloading.py modules/test_classes.py modules/test_kinds.py \
         programs/test_program.py signatures/test_types.py signatures/test_types_annotations.py \
         vm/test_builtins.py vm/test_vm_differential.py vm/test_vm_layouts.py vm/test_vm_runs.py \
         release/test_abi.py release/test_python_api.py release/test_stored.py

test-quick: develop
	pytest -q $(PARALLEL) --ignore=tests/values/test_jax.py $(addprefix tests/,$(QUICK)) $(ARGS)

include make/*.mk

bench: develop $(VENV)/models
	$(PIP) matplotlib
	python benchmarks/run.py $(ARGS)

# Whether short calls gain from a second thread, on a free-threaded Python.
bench-threads: build/free-threaded/installed
	$(WITHIN) python benchmarks/threads.py

# VERSION and BLOB are for the test plugins that need them; the sanitizers' header is the compiler's.
TIDY_FLAGS = -std=gnu11 -D_GNU_SOURCE -DVERSION=1 -Iffi -Iffi/include -Ibuiltins_c -DBLOB='""' \
  -isystem $$(python -c 'import sysconfig; print(sysconfig.get_path("include"))') \
  -isystem $$(python -c 'import numpy; print(numpy.get_include())') \
  -idirafter $$(echo $(VENV)/lib/*/site-packages)/tvm_ffi/include -idirafter $$(cc -print-file-name=include)

lint: develop
	ruff check .
	ruff format --check .
	mypy
	lint-imports --no-cache
	python make/check_layers.py
	@echo clang-format; clang-format --dry-run --Werror $(C_FILES)
	@echo clang-tidy; printf '%s\n' $(filter %.c,$(C_FILES)) \
	  | xargs -P $$(nproc) -I FILE clang-tidy --quiet FILE -- $(TIDY_FLAGS)
	cmake -S . -B build/lint -G Ninja -DANYRT_WERROR=ON --log-level=WARNING
	cmake --build build/lint
	$(PIP) --no-build-isolation --no-deps --upgrade --target build/lint-package . \
	  --config-settings=build-dir=build/lint-python --config-settings=cmake.define.ANYRT_WERROR=ON

format: $(VENV)/dev
	ruff check --fix-only --quiet .
	ruff format --quiet .
	@clang-format -i $(C_FILES)

develop: $(VENV)/installed $(VENV)/dev

clean:
	rm -rf build dist $(VENV)

# Only a file of each of these two packages is used, so their own dependencies are left out.
SILERO := silero-vad==6.3
XGRAMMAR := xgrammar==0.2.9

$(VENV)/demo: requirements-demo.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) -r $<
	$(PIP) --no-deps $(SILERO)
	touch $@

$(VENV)/dev: requirements-dev.txt $(VENV)/demo
	$(PIP) -r $<
	$(PIP) --no-deps $(XGRAMMAR)
	touch $@

# The build imports whatever anyrt is installed, whose C may no longer match the Python here.
$(VENV)/installed: $(VENV)/demo $(SOURCES)
	$(VENV)/bin/python -m pip uninstall --quiet --quiet --yes anyrt
	$(PIP) --no-build-isolation --no-deps --editable . \
	  --config-settings=build-dir=build/python
	touch $@
