# The lines and branches that the suite reaches. It fails below 95% of the lines of C or of Python.
.PHONY: coverage coverage-report

REPORTS := build/coverage/reports

build/coverage/installed: COMPILERS = CC=gcc SKBUILD_CMAKE_BUILD_TYPE=Debug \
  CFLAGS="--coverage -fprofile-update=atomic" LDFLAGS=-Wl,--exclude-libs,libgcov.a

# The .pth file follows subprocesses. The tests that are left out build libanyrt for themselves.
coverage: build/coverage/installed
	echo 'import coverage; coverage.process_startup()' \
	  > "$$(echo $(<D)/lib/*/site-packages)/coverage.pth"
	find $(<D) \( -name '*.gcda' -o -name 'measured*' \) -delete
	$(WITHIN) python -m coverage run -m pytest $(PARALLEL) $(WITH_SLOW) \
	  --ignore=tests/faults/test_faults.py --ignore=tests/release/test_deploy.py $(ARGS)
	python -m coverage combine --quiet
	$(MAKE) coverage-report

# A thread that is ended in the middle of a function makes gcov's counts negative; those count as 0.
coverage-report:
	python -m coverage html --quiet --directory $(REPORTS)/python
	python -m coverage json --quiet -o $(REPORTS)/python.json
	mkdir -p $(REPORTS)/c
	gcovr build/coverage/cmake --filter '(ffi|builtins_c|plugins|pyruntime)/' --print-summary \
	  --merge-mode-functions merge-use-line-min --fail-under-line 95 \
	  --gcov-ignore-parse-errors negative_hits.warn_once_per_file \
	  --txt $(REPORTS)/c.txt --html-details $(REPORTS)/c/index.html
	@python -c 'import json, sys; t = json.load(sys.stdin)["totals"]; \
	  lines, branches = t["covered_lines"] / t["num_statements"], t["covered_branches"] / t["num_branches"]; \
	  print(f"Python: {lines:.1%} of lines, {branches:.1%} of branches"); sys.exit(lines < 0.95)' \
	  < $(REPORTS)/python.json
