# The tests that need no TVM, on other interpreters. The first gets the oldest supported NumPy.
.PHONY: test-pythons

PYTHONS ?= python3.10 python3.12 python3.13
WITHOUT_TVM := tests/test_values.py tests/test_registry.py tests/test_tensors.py tests/test_functions.py

test-pythons:
	set -e; numpy='numpy==1.26.*'; for python in $(PYTHONS); do \
	  venv=build/venv-$$($$python -c 'import sys; print(sys.implementation.cache_tag)'); \
	  $$python -m venv $$venv; \
	  $$venv/bin/python -m pip install --quiet . "$$numpy" hypothesis ml_dtypes pytest; \
	  $$venv/bin/pytest -q $(WITHOUT_TVM) -k 'not model and not vms'; \
	  numpy=numpy; \
	done

# Needs Debian's g++-aarch64-linux-gnu and qemu-user.
.PHONY: test-aarch64
test-aarch64: develop
	pytest -m large tests/test_aarch64.py $(ARGS)
