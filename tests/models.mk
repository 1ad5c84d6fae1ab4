# Tests that download large models or other versions of TVM.
.PHONY: test-models test-versions

test-models: develop $(VENV)/models
	pytest -m large tests/test_large_models.py $(ARGS)

$(VENV)/models: requirements-models.txt $(VENV)/demo
	$(PIP) -r $<
	touch $@

test-versions: develop build/tvm-0.25/installed build/tvm-0.26/installed
	pytest -m large tests/test_vm_differential.py $(ARGS)

TVM_0.25 := apache-tvm==0.25.0.post1 apache-tvm-ffi==0.1.12
TVM_0.26 := apache-tvm==0.26.0 apache-tvm-ffi==0.1.16

build/tvm-%/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet $(TVM_$*) ml_dtypes pytest
	touch $@
