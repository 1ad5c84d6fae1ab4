# The runtime under faults; docs/reliability.md describes these.
.PHONY: fuzz test-crashes test-sanitize test-sanitize-quick test-threads

FUZZ_SECONDS ?= 600

fuzz: develop
	$(PIP) atheris
	PYTHONPATH=tests:examples nice python -m fuzz.fuzzing $(FUZZ_SECONDS) $(TARGETS)

test-crashes: develop
	pytest -m large tests/applications/test_isolated_faults.py -rP $(ARGS)

build/sanitize/installed build/threads/installed: COMPILERS = CC=gcc
build/sanitize/installed: DEFINES = ANYRT_SANITIZE=address,undefined
build/threads/installed: DEFINES = ANYRT_SANITIZE=thread

# Python is not built with the sanitizer, so its runtime is preloaded, and with it the C++ library
# whose exceptions it intercepts.
preload = LD_PRELOAD="$$(gcc -print-file-name=$1) $$(gcc -print-file-name=libstdc++.so)"

# Some tests cannot run so: gdb starts Python without the sanitizer, whose allocator can deadlock in
# a child that was forked while another thread allocated. A greenlet's switch copies the stack with
# the sanitizer's guard zones, which the sanitizer reports.
UNFIT := gdb or forked_during or process_forks or forking_is_safe or greenlet

# For CI: the tests of each part of the C, without those that mostly run compilers or other runtimes.
IN_PROCESS := calls loading modules signatures values vm weights \
  adapters/test_to_ctypes.py adapters/test_to_ufunc.py \
  applications/test_contracts.py applications/test_discovery.py applications/test_requirements.py \
  faults/test_bounded_work.py faults/test_sanitized_hosts.py \
  languages/test_c_functions.py languages/test_python_files.py \
  llm/test_llm_cache.py llm/test_llm_sampling.py llm/test_llm_weights.py
ELSEWHERE := calls/test_interop.py loading/test_loader_growth.py modules/test_packages.py \
  values/test_jax.py

test-sanitize: SANITIZED_TESTS = $(WITH_SLOW)
test-sanitize-quick: SANITIZED_TESTS = $(IN_PROCESS:%=tests/%) $(ELSEWHERE:%=--ignore=tests/%)

test-sanitize test-sanitize-quick: build/sanitize/installed
	$(WITHIN) $(call preload,libasan.so) PYTHONMALLOC=malloc PYTHONPATH=tests \
	ASAN_OPTIONS=leak_check_at_exit=0:allocator_may_return_null=1:malloc_context_size=8 \
	UBSAN_OPTIONS=print_stacktrace=1 \
	python -m pytest $(PARALLEL) --capture=sys -p fuzz.leak_check -k "not ($(UNFIT))" \
	  $(SANITIZED_TESTS) $(ARGS)

# Older runtimes of this sanitizer fail at start-up when addresses are very random. One test is left
# out since it counts the process's threads, and the sanitizer starts one. Two race by design: a
# whole array is copied, for a worker or a kernel, while other threads write to their own parts of it.
# What the copy has of those parts is never written back.
THREADED := thread or parallel or cancel or exits_cleanly or test_distributed or sanitized_hosts
LEFT_OUT := test_deploy.py or uses_the_pool or whole_array or keep_each_others_writes

test-threads: build/threads/installed
	$(WITHIN) setarch -R env $(call preload,libtsan.so) \
	TSAN_OPTIONS=halt_on_error=1:die_after_fork=0 \
	python -m pytest --capture=sys -k "($(THREADED)) and not ($(LEFT_OUT))" $(ARGS)
