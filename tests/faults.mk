# The runtime under faults; docs/reliability.md describes these.
.PHONY: fuzz test-sanitize

FUZZ_SECONDS ?= 600

fuzz: develop
	PYTHONPATH=tests:examples python -m fuzz.fuzzing $(FUZZ_SECONDS) $(TARGETS)

# A second environment, which borrows every package but ours from the first.
SANITIZED := build/sanitize

$(SANITIZED)/installed: $(VENV)/dev $(C_SOURCES) CMakeLists.txt pyproject.toml setup_cffi.py
	$(VENV)/bin/python -m venv --without-pip $(@D)
	$(VENV)/bin/python -I -c 'import sys; print(*sys.path, sep="\n")' | grep -e -packages$$ \
	  > "$$(echo $(@D)/lib/*/site-packages)/borrowed.pth"
	CC=gcc $(@D)/bin/python -m pip install --quiet --no-build-isolation --no-deps --ignore-installed \
	  --editable . --config-settings=build-dir=$(@D)/cmake \
	  --config-settings=cmake.define.ANYRT_SANITIZE=address,undefined
	touch $@

# Python is not built with the sanitizer, so its runtime is preloaded, and with it the C++ library
# whose exceptions it intercepts. Python and the compilers leak by design.
test-sanitize: $(SANITIZED)/installed
	PATH="$(abspath $(SANITIZED))/bin:$$PATH" PYTHONMALLOC=malloc \
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=8 \
	UBSAN_OPTIONS=print_stacktrace=1 \
	$(SANITIZED)/bin/python -m pytest --capture=sys $(ARGS)
