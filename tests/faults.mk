# The runtime under faults; docs/reliability.md describes these.
.PHONY: fuzz test-sanitize

FUZZ_SECONDS ?= 600

fuzz: develop
	PYTHONPATH=tests:examples python -m fuzz.fuzzing $(FUZZ_SECONDS) $(TARGETS)

# A second environment, which borrows every package but ours from the first. Its compilers
# run without the sanitizer, which slows them or stops them.
SANITIZED := build/sanitize

$(SANITIZED)/installed: $(VENV)/dev $(C_SOURCES) CMakeLists.txt pyproject.toml setup_cffi.py
	$(VENV)/bin/python -m venv --without-pip $(@D)
	$(VENV)/bin/python -I -c 'import sys; print(*sys.path, sep="\n")' | grep -e -packages$$ \
	  > "$$(echo $(@D)/lib/*/site-packages)/borrowed.pth"
	CC=gcc $(@D)/bin/python -m pip install --quiet --no-build-isolation --no-deps --ignore-installed \
	  --editable . --config-settings=build-dir=$(@D)/cmake \
	  --config-settings=cmake.define.ANYRT_SANITIZE=address,undefined
	for tool in cc c++ rustc; do \
	  path=$$(command -v $$tool) || continue; \
	  printf '#!/bin/sh\nLD_PRELOAD= exec %s "$$@"\n' $$path > $(@D)/bin/$$tool; \
	  chmod +x $(@D)/bin/$$tool; \
	done
	touch $@

# Python is not built with the sanitizer, so its runtime is preloaded, and with it the C++ library
# whose exceptions it intercepts. Some tests cannot run so: gdb starts Python without it, and its
# allocator can deadlock in a child that was forked while another thread allocated.
test-sanitize: $(SANITIZED)/installed
	PATH="$(abspath $(SANITIZED))/bin:$$PATH" PYTHONMALLOC=malloc PYTHONPATH=tests \
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=leak_check_at_exit=0:allocator_may_return_null=1:malloc_context_size=8 \
	UBSAN_OPTIONS=print_stacktrace=1 \
	$(SANITIZED)/bin/python -m pytest --capture=sys -p fuzz.leak_check \
	  -k "not gdb and not forked_during and not process_forks and not forking_is_safe" $(ARGS)
