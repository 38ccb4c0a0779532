# `make run` and `make test` set up what they need. They take Rust, a C++ compiler and Python 3.11+.

PYTHON ?= python3
PROMPT ?= Explain in two sentences why the sky is blue.
MODEL ?= smollm2:360m
# Where `make bindings-c` installs.
PREFIX ?= dist/c

# One cache outside the checkout, so that a new clone does not compile llama.cpp again.
export INFERNA_BUILD_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/inferna-build
export CARGO_TARGET_DIR ?= $(INFERNA_BUILD_CACHE)/target
export VIRTUAL_ENV := $(CURDIR)/.venv
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)

BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
EXE := $(if $(filter Windows_NT,$(OS)),.exe)
WITH_TOOLS := $(BIN)/python tools/inferna_build.py
INSTALL = $(BIN)/python -m pip install --quiet --no-compile --requirement $<
# Everything uses the release profile, since each profile compiles llama.cpp for itself.
WORKSPACE := --release --workspace --locked

# Each back end's switch. `hip` is another name for `rocm`.
SWITCH = $(or $(SWITCH_$*),$(error $* is none of cpu, cuda, metal, opencl, rocm, sycl and vulkan))
SWITCH_cpu := GGML_CUDA=0 GGML_HIP=0 GGML_OPENCL=0 GGML_SYCL=0 GGML_VULKAN=0
SWITCH_cuda := GGML_CUDA=1
SWITCH_hip := GGML_HIP=1
SWITCH_metal := GGML_METAL=1
SWITCH_opencl := GGML_OPENCL=1
SWITCH_rocm := GGML_HIP=1
SWITCH_sycl := GGML_SYCL=1
SWITCH_vulkan := GGML_VULKAN=1

# Dot products and 16-bit floats, as in Graviton 2, the Raspberry Pi 5 and all that is later.
PORTABLE_ARM := GGML_CPU_ARM_ARCH=armv8.2-a+dotprod+fp16
# For any x86-64 CPU with AVX2. The flags are spelled out because ggml drops them in silence when
# SOURCE_DATE_EPOCH is set. Any RUSTFLAGS replace the native tuning in .cargo/config.toml.
PORTABLE := RUSTFLAGS= GGML_NATIVE=OFF
ifeq ($(shell uname -m),x86_64)
PORTABLE := RUSTFLAGS=-Ctarget-cpu=x86-64 GGML_NATIVE=OFF \
	GGML_SSE42=ON GGML_AVX=ON GGML_AVX2=ON GGML_BMI2=ON GGML_FMA=ON GGML_F16C=ON
else ifeq ($(shell uname -m),aarch64)
PORTABLE += $(PORTABLE_ARM)
endif

HOST = $(shell rustc --print host-tuple)
SERVER = inferna-server-$(shell cargo pkgid -p inferna | sed 's/.*[\#@]//')-$(HOST)
UNFINISHED = $(CARGO_TARGET_DIR)/unfinished-wheel
LIBRARIES = "$$(cd "$(PREFIX)" && pwd)/lib"
BACKEND ?= cuda
KIT_PYTHONS ?= 3.11 3.12 3.13
FUZZ_SECONDS ?= 60
COVERAGE := -Cpasses=sancov-module -Cdebug-assertions $(addprefix -Cllvm-args=-sanitizer-coverage-,\
	level=4 inline-8bit-counters pc-table trace-compares)

.PHONY: module build server run test test-quick test-portable test-full test-gpu test-arm test-package lint typecheck generate format qa bench leaks fuzz \
	docs docs-serve wheel gpu-kit dist server-archive download clean remake \
	bindings-c bindings-node example-c example-node example-go example-php
.NOTPARALLEL:

# All but the image worker, which takes as long again.
module: .venv/builds
	$(WITH_TOOLS) maturin develop --release

build: .venv/builds
	$(WITH_TOOLS) --worker maturin develop --release

build-%:
	$(SWITCH) $(MAKE) build

server: .venv/builds
	$(WITH_TOOLS) cargo build $(WORKSPACE) --bins
	@echo "The programs are $(CARGO_TARGET_DIR)/release/inferna-server and inferna-sd-worker"

run: module
	$(BIN)/inferna gen -p "$(PROMPT)"

bindings-c: .venv/builds
	$(BIN)/python tools/build_bindings.py c "$(PREFIX)"

bindings-node: .venv/builds
	$(BIN)/python tools/build_bindings.py node

example-c: bindings-c
	$(CC) bindings/c/example.c -o "$(CARGO_TARGET_DIR)/example-c" -I"$(PREFIX)/include" \
		-L$(LIBRARIES) -Wl,-rpath,$(LIBRARIES) -linferna
	"$(CARGO_TARGET_DIR)/example-c" "$(MODEL)" "$(PROMPT)"

example-node: bindings-node
	node bindings/node/example.js "$(MODEL)" "$(PROMPT)"

# Go's cache notices a change of CGO_CFLAGS, but not of what pkg-config answers.
example-go: bindings-c
	PKG_CONFIG_PATH=$(LIBRARIES)/pkgconfig CGO_ENABLED=1 CC="$(CC)" \
		CGO_CFLAGS="-O2 '-I$$(cd "$(PREFIX)" && pwd)/include'" \
		go -C bindings/go build -o "$(abspath $(CARGO_TARGET_DIR))/example-go" ./example
	"$(CARGO_TARGET_DIR)/example-go" "$(MODEL)" "$(PROMPT)"

example-php: bindings-c
	composer --no-interaction --working-dir=bindings/php dump-autoload
	INFERNA_LIBRARY=$(LIBRARIES)/libinferna.$(if $(filter Darwin,$(shell uname)),dylib,so) \
		php bindings/php/example.php "$(MODEL)" "$(PROMPT)"

# Clippy configures PyO3 otherwise than maturin does, so nothing builds the module after it.
test: .venv/ready build server typecheck lint docs
	$(WITH_TOOLS) cargo test $(WORKSPACE) -- $(if $(wildcard ../shared),--include-ignored)
	$(BIN)/pytest

# The Python tests that download nothing and are not slow, on whatever was built last.
test-quick: .venv/ready
	$(BIN)/pytest -m "not (download or slow or full)"

# What does not rely on Linux.
test-portable: .venv/ready build
	$(WITH_TOOLS) cargo test $(WORKSPACE)
	$(BIN)/pytest tests/text/test_reference.py tests/text/test_text.py tests/engine/test_weight_types.py
	$(BIN)/inferna check

# Also what needs large downloads or many minutes, and so is left out of CI.
test-full: .venv/full test leaks test-arm
	for platform in darwin win32; do $(BIN)/mypy --platform $$platform python || exit; done
	$(WITH_TOOLS) cargo clippy $(WORKSPACE) --example inferna_node --features inferna-node/addon -- -D warnings
	$(BIN)/pytest -m full
	$(BIN)/pytest tests/images/families.py

# The reference results on a GPU, after `make build-BACKEND`. They were computed in 32 bits.
test-gpu: .venv/ready
	GGML_VK_DISABLE_F16=1 $(BIN)/pytest tests/engine/gpu.py tests/text/test_reference.py

test-arm: .venv/ready module
	GGML_NATIVE=OFF $(PORTABLE_ARM) tools/arm.sh

# Installs what `make dist` made, away from this checkout.
test-package: .venv/ready
	$(BIN)/pytest tests/release/package.py

lint: .venv/ready
	cargo fmt --all --check
	$(WITH_TOOLS) cargo clippy $(WORKSPACE) --all-targets -- -D warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check

typecheck: .venv/ready module
	$(BIN)/mypy
	$(BIN)/stubtest inferna._native

# A test fails while any of these is stale.
generate: .venv/ready module
	$(BIN)/python tools/generate_options.py
	$(BIN)/python tools/generate_bindings.py
	$(BIN)/python tools/generate_notebook.py
	$(BIN)/python -m benches.report
	PYTHONPATH=tests $(BIN)/python -m support.surface

format: .venv/ready
	cargo fmt --all
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

qa: format lint typecheck

bench: .venv/ready module
	$(BIN)/python -m benches $(ARGS)

leaks: .venv/ready build
	$(BIN)/python -m benches.leaks

# A finding is left in fuzz/findings, where the tests run it from then on.
fuzz: .venv/builds
	RUSTFLAGS="-Ctarget-cpu=native $(COVERAGE)" $(WITH_TOOLS) cargo build --release --locked \
		--target $(HOST) --package inferna-fuzz --features libfuzzer-sys --example fuzz
	mkdir -p fuzz/findings
	for target in $(or $(TARGETS),calls gguf grammars names schemas state stops templates); do \
		case $$target in grammars|schemas|templates) caps="-timeout=10 -rss_limit_mb=500";; *) caps=-timeout=20;; esac; \
		TARGET=$$target $(CARGO_TARGET_DIR)/$(HOST)/release/examples/fuzz $$caps \
			-max_total_time=$(FUZZ_SECONDS) -artifact_prefix=fuzz/findings/$$target- \
			$(INFERNA_BUILD_CACHE)/corpus/$$target || exit; \
	done

docs: .venv/ready
	$(BIN)/mkdocs build --strict --quiet

docs-serve: .venv/ready
	$(BIN)/mkdocs serve

wheel: .venv/builds
	$(PORTABLE) $(WITH_TOOLS) --worker maturin build --release --out dist

wheel-%: .venv/builds
	rm -rf $(UNFINISHED)
	$(SWITCH) $(PORTABLE) INFERNA_SHARED_CUBLAS=$(if $(EXE),,1) $(WITH_TOOLS) --worker \
		maturin build --release --auditwheel skip --out $(UNFINISHED)
	$(BIN)/python tools/gpu_wheel.py $(subst hip,rocm,$*) $(UNFINISHED)/*.whl dist/$*

# For a machine that has a GPU, and neither Rust nor a network.
gpu-kit: wheel-$(BACKEND)
	$(BIN)/python -m tools.gpu_kit $(BACKEND) $(KIT_PYTHONS)

dist: wheel server-archive
	$(BIN)/maturin sdist --out dist

server-archive: .venv/builds
	$(PORTABLE) $(WITH_TOOLS) --worker cargo build $(WORKSPACE) --bin inferna-server
	rm -rf dist/$(SERVER) && mkdir -p dist/$(SERVER)
	cp $(CARGO_TARGET_DIR)/release/inferna-server$(EXE) python/inferna/sd/bin/* LICENSE \
		python/inferna/THIRD-PARTY-LICENSES.txt dist/$(SERVER)
	cd dist && tar -czf $(SERVER).tar.gz $(SERVER) && rm -r $(SERVER)

download: module
	$(BIN)/inferna pull smollm2:360m

clean:
	rm -rf .venv dist site $(addprefix python/inferna/,_native.*.so sd/bin THIRD-PARTY-LICENSES.txt)
	rm -rf bindings/node/inferna.node bindings/php/vendor

remake:
	$(MAKE) clean
	$(MAKE) test

.venv/builds: tools/build-requirements.txt
	$(PYTHON) -m venv .venv
	$(INSTALL)
	touch $@

.venv/ready: tools/requirements.txt .venv/builds
	$(INSTALL)
	touch $@

.venv/full: tools/full-requirements.txt .venv/ready
	$(INSTALL)
	touch $@
