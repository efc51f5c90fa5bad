# Each target installs what it needs. docs/development.md describes them.
.PHONY: build demo test lint format bench bench-production gpu-kit test-ecosystem test-oldest test-sanitizers wheel test-wheel clean product

PYTHON ?= python3
JOBS ?= $(shell nproc)
VENV := .venv/bin

BUILD_PACKAGES := ccache clang-22 cmake libcli11-dev libdlpack-dev liblld-22-dev libmlir-22-dev \
                  libpolly-22-dev libzstd-dev lld-22 llvm-22-dev mlir-22-tools ninja-build \
                  nlohmann-json3-dev python3-dev python3-venv zlib1g-dev
TEST_PACKAGES := g++ libclang-rt-22-dev libgmock-dev libgtest-dev llvm-22-tools pkgconf
LINT_PACKAGES := clang-format-22 clang-tidy-22 libclang-22-dev
ASAN = $(shell clang-22 -print-file-name=libclang_rt.asan-$(shell uname -m).so)
SANITIZED_TESTS ?= test/kernels test/stablehlo test/tensor/test_models.py
CXX_SOURCES =  $(shell git ls-files '*.c' '*.cpp' '*.h')

build: .venv/has-ascend .venv/has-bench .venv/has-libraries .venv/has-test
	@cmake/install-debian-packages $(TEST_PACKAGES)
	@grep -qsx HEDDLE_TESTS:BOOL=ON build/CMakeCache.txt || cmake --preset default -DHEDDLE_TESTS=ON
	cmake --build build -j $(JOBS)

# The command, the Python package and the C package alone.
product: .venv/has-demo
	@test -f build/build.ninja || cmake --preset default -DHEDDLE_TESTS=OFF
	cmake --build build -j $(JOBS) --target heddle_package heddle_native

demo: product
	$(VENV)/python examples/flash_attention.py

test: build build/triton-3.6/triton
	ctest --test-dir build --output-on-failure --no-tests=error -j $(JOBS)
	$(VENV)/lit -sv build/test/lit
	$(VENV)/pytest -q -n $(JOBS)
	PYTHONPATH=build/triton-3.6 $(VENV)/pytest -q -n $(JOBS) -m triton_versions

# Triton's own tests are only in its repository, so they need a checkout of TRITON_RELEASE.
TRITON_RELEASE ?= 3.8
TRITON_SUITE = PYTHONPATH=build/triton-$(TRITON_RELEASE) \
               $(VENV)/python test/conformance/triton_suite.py "$$TRITON_CHECKOUT"

test-ecosystem: test-oldest test-sanitizers wheel .venv/has-models $(if $(TRITON_CHECKOUT),build/triton-$(TRITON_RELEASE)/triton)
	$(VENV)/pytest -q -n $(JOBS) -m '' test/ecosystem test/library/test_weights.py test/wheel/installations.py \
	  test/conformance/test_flagtree.py test/pjrt test/ascend
	$(VENV)/pytest -q -n $(JOBS) -m thorough test/tensor/test_complex.py test/tensor/test_linear_algebra.py \
	  test/tensor/test_models.py test/tensor/test_pallas.py test/tensor/test_transforms.py
	$(VENV)/python test/conformance/jax_harnesses.py --at-least 98
ifdef TRITON_CHECKOUT
	$(TRITON_SUITE) --target sm_90a --at-least 97
	$(TRITON_SUITE) --target gfx942 --at-least 95
else
	@echo "Set TRITON_CHECKOUT to a checkout of Triton $(TRITON_RELEASE) to run its own tests too."
endif

test-oldest: build build/oldest/torch build/triton-3.6/triton
	PYTHONPATH=build/oldest:build/triton-3.6 $(VENV)/pytest -q -n $(JOBS) \
	  test/ecosystem/test_torch_compile.py test/python/test_program.py

# The binding and the command of `build` load the sanitized libheddle.so in place of their own.
# LLVM's headers poison memory that its libraries, which have no sanitizer, would never unpoison.
test-sanitizers: export ASAN_OPTIONS = allow_user_poisoning=0:detect_container_overflow=0:detect_leaks=0:detect_odr_violation=0
test-sanitizers: export LD_LIBRARY_PATH = $(dir $(ASAN))
test-sanitizers: build
	cmake --preset sanitizers
	cmake --build build-sanitizers -j $(JOBS) --target heddle_package heddle-opt
	$(VENV)/lit -sv build-sanitizers/test/lit
	LD_PRELOAD=$(ASAN):libstdc++.so.6:$(abspath build-sanitizers/lib/libheddle.so) $(VENV)/pytest -q -n $(JOBS) --capture=sys $(SANITIZED_TESTS)

lint: build .venv/has-lint build/OwnCodeOnly.so
	@cmake/install-debian-packages $(LINT_PACKAGES)
	@clang-format-22 --dry-run --Werror $(CXX_SOURCES)
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	$(VENV)/mypy
	$(VENV)/python .ci/tidy.py build

format: .venv/has-lint
	@cmake/install-debian-packages $(LINT_PACKAGES)
	@clang-format-22 -i $(CXX_SOURCES)
	$(VENV)/ruff format
	$(VENV)/ruff check --fix

bench: product .venv/has-bench .venv/has-iree
	$(VENV)/python bench/compare.py
	$(VENV)/python bench/compare_amd.py
	$(VENV)/python bench/checker_cost.py
	$(VENV)/python bench/launch_cost.py

bench-production: product build/production/requirements.txt
	$(VENV)/python bench/production/report.py

# The launches decide which of the packages' files are kept.
build/production/requirements.txt: $(wildcard bench/production/*.*) | product .venv/has-bench
	$(VENV)/python bench/production/fetch.py

gpu-kit: product
	$(VENV)/python bench/kit/pack.py dist/heddle-gpu-kit.tar.gz

# auditwheel refuses a wheel that needs anything newer than its tag allows, and adds libzstd to it.
wheel: .venv/has-wheel
	rm -rf build-wheel/dist dist/heddle_gpu-*.whl
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(VENV)/python -m pip wheel -q --no-deps --no-build-isolation -w build-wheel/dist .
	PATH=$(abspath $(VENV)):$$PATH auditwheel repair -z 4 --plat manylinux_2_34_$$(uname -m) -w dist build-wheel/dist/*.whl

test-wheel: wheel build
	$(VENV)/pytest -q test/wheel/installations.py

clean:
	rm -rf build build-sanitizers build-wheel dist python/heddle/*.so

$(VENV)/python:
	@cmake/install-debian-packages $(BUILD_PACKAGES)
	$(PYTHON) -m venv .venv

# pip only registers the package. CMake builds its native part in place, in `build`.
INSTALL = $(VENV)/python -m pip install -q -C wheel.cmake=false -e

.venv/has-demo: pyproject.toml | $(VENV)/python
	@cmake/install-debian-packages $(BUILD_PACKAGES)
	$(VENV)/python -m pip install -q 'pip>=23.1'
	$(INSTALL) '.[demo]'
	@touch $@

.venv/has-%: .venv/has-demo
	$(INSTALL) '.[$*]'
	@touch $@

build/OwnCodeOnly.so: .ci/OwnCodeOnly.cpp | build
	@cmake/install-debian-packages $(LINT_PACKAGES)
	clang++-22 -std=c++20 -shared -fPIC -isystem /usr/lib/llvm-22/include $< -o $@

# Another release of Triton, to put before the environment's on PYTHONPATH. 3.6 is the oldest.
build/triton-%/triton: | .venv/has-demo
	$(VENV)/python -m pip install -q --no-deps --no-compile --target $(@D) 'triton==$*.*'

# The oldest PyTorch and JAX that are supported. This PyTorch looks for CUDA's libraries beside itself.
build/oldest/torch: | build
	$(VENV)/python -m pip install -q --no-deps --no-compile --target $(@D) 'torch==2.11.*' jax==0.7.0 jaxlib==0.7.0
	ln -sfn $(abspath $(wildcard .venv/lib/python*/site-packages/nvidia)) $(@D)/nvidia
