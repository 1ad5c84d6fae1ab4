# Other interpreters, compilers and processors; docs/reliability.md describes these.
PYTHONS := 3.10 3.12 3.13 3.14 3.14t
PYTHON_TESTS := $(PYTHONS:%=test-python%)
.PHONY: test-pythons $(PYTHON_TESTS) test-free-threaded test-clang test-aarch64 test-all

# A job for each processor, longest first, while the fuzzers take the time that those leave.
test-all: develop $(VENV)/models
	$(MAKE) --jobs=$$(($$(nproc) + 1)) --keep-going --output-sync \
	  fuzz test-sanitize test-pythons test-wheel test-models test-slow test-versions test-releases \
	  test-aarch64 test-crashes

test-pythons: $(PYTHON_TESTS)

$(PYTHON_TESTS) test-wheel: export MODELS_PYTHON = $(abspath $(VENV))/bin/python

# The files that are left out build libanyrt for themselves, with no Python.
$(PYTHON_TESTS): test-python%: build/python%/installed $(VENV)/installed
	$(WITHIN) $(COMPILERS) python -m pytest \
	  --ignore=tests/faults/test_faults.py --ignore=tests/release/test_deploy.py $(ARGS)

$(PYTHONS:%=build/python%/installed): DEFINES = ANYRT_WERROR=ON

# The oldest Python gets the oldest NumPy. As for a user, pip builds against NumPy 2 all the same.
build/python3.10/environment: PINS = 'numpy==1.26.*'
build/python3.10/installed: ISOLATION =

# Free threads need a release of safetensors with a wheel for them. Some other packages ask for the
# GIL when they are imported, which the variable denies them.
build/python3.14t/environment: PINS = --only-binary safetensors
test-python3.14t: export PYTHON_GIL = 0

# The threaded tests alone, without the GIL. Its environment is small, since CI makes it each time.
test-free-threaded: build/free-threaded/installed
	$(WITHIN) python -m pytest tests/threads tests/modules/test_collector.py $(ARGS)

build/free-threaded/installed: DEFINES = ANYRT_WERROR=ON
build/free-threaded/environment: build/interpreters/3.14t.path
	"$$(cat $<)" -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile \
	  cffi cmake greenlet hypothesis ninja numpy pytest scikit-build-core tqdm
	touch $@

# One of them is also the build by clang, which compiles the tests' plugins too.
test-clang: test-python3.12
test-python3.12 build/python3.12/installed: COMPILERS = CC=clang CXX=clang++

# Needs Debian's g++-aarch64-linux-gnu and qemu-user.
test-aarch64: develop
	pytest -m large tests/release/test_aarch64.py $(ARGS)
