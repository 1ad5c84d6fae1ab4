# Other builds of the package. Each has an environment of its own, build/NAME.
#
# To add one, make build/NAME/installed a target with the DEFINES that CMake should get. It borrows
# every other package from $(VENV), unless it is named after another version of Python.
.PRECIOUS: build/%/environment build/python%/environment

# Runs the command that follows in the environment of the rule's first prerequisite.
WITHIN = PATH="$(abspath $(<D))/bin:$$PATH"

ISOLATION = --no-build-isolation

# The build would import the previous one, which cannot load without its sanitizer.
build/%/installed: build/%/environment $(SOURCES)
	$(@D)/bin/python -m pip uninstall --quiet --quiet --yes anyrt
	$(COMPILERS) $(@D)/bin/python -m pip install --quiet $(ISOLATION) --no-deps --ignore-installed \
	  --editable . --config-settings=build-dir=$(@D)/cmake \
	  $(addprefix --config-settings=cmake.define.,$(DEFINES))
	touch $@

# NVIDIA's wheels are linked beside the package, where the CUDA plugin looks for them.
# Its compilers run without a preloaded sanitizer, which slows them or stops them. The tests
# clear it for cargo, which they must find at its own path.
build/%/environment: $(VENV)/dev
	$(VENV)/bin/python -m venv --without-pip $(@D)
	$(VENV)/bin/python -I -c 'import sys; print(*sys.path, sep="\n")' | grep -e -packages$$ \
	  > "$$(echo $(@D)/lib/*/site-packages)/borrowed.pth"
	ln -sfn $(abspath $(VENV))/lib/*/site-packages/nvidia $(@D)/lib/*/site-packages/
	for tool in cc c++ g++ clang++ rustc; do \
	  path=$$(command -v $$tool) || continue; \
	  printf '#!/bin/sh\nLD_PRELOAD= exec %s "$$@"\n' $$path > $(@D)/bin/$$tool; \
	  chmod +x $(@D)/bin/$$tool; \
	done
	touch $@

INTERPRETERS := 3.10 3.11 3.12 3.13 3.14 3.14t

# A file with the path of an interpreter such as 3.14, or 3.14t, which is free-threaded. That is
# python3.N on the PATH, or else conda-forge's. If it is a shim of pyenv's, the variable enables it.
$(INTERPRETERS:%=build/interpreters/%.path): build/interpreters/%.path:
	mkdir -p $(@D)
	PYENV_VERSION=$* python$* -c 'import sys; print(sys.executable)' > $@.new 2>/dev/null || { \
	  micromamba create --quiet --yes --prefix "$(abspath $(@D))/$*" --override-channels -c conda-forge \
	    python=$(*:t=) 'python_abi=*=*_cp$(subst .,,$*)' && \
	  echo "$(abspath $(@D))/$*/bin/python" > $@.new; }
	mv $@.new $@

build/python%/environment: build/interpreters/%.path requirements-demo.txt requirements-dev.txt
	"$$(cat $<)" -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile -r requirements-dev.txt $(PINS)
	$(@D)/bin/python -m pip install --quiet --no-deps $(SILERO) $(XGRAMMAR)
	touch $@
