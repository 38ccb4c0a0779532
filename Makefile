# `make run` and `make test` set up what they need. They take Rust, a C++ compiler and Python 3.11+.

PYTHON ?= python3
PROMPT ?= Explain in two sentences why the sky is blue.

# One cache outside the checkout, so that a new clone does not compile llama.cpp again.
export INFERNA_BUILD_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/inferna-build
export CARGO_TARGET_DIR ?= $(INFERNA_BUILD_CACHE)/target
export VIRTUAL_ENV := $(CURDIR)/.venv
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)

BIN := .venv/bin
WITH_TOOLS := $(BIN)/python tools/inferna_build.py
# Everything uses the release profile, since each profile compiles llama.cpp for itself.
WORKSPACE := --release --workspace --locked

.PHONY: build server run test lint typecheck format bench wheel download clean
.NOTPARALLEL:

build: .venv/ready
	$(WITH_TOOLS) --worker maturin develop --release

server: .venv/ready
	$(WITH_TOOLS) cargo build $(WORKSPACE) --bins
	@echo "The programs are $(CARGO_TARGET_DIR)/release/inferna-server and inferna-sd-worker"

run: build
	$(BIN)/inferna gen -p "$(PROMPT)"

test: build server lint typecheck
	$(WITH_TOOLS) cargo test $(WORKSPACE)
	$(BIN)/pytest

lint: .venv/ready
	cargo fmt --all --check
	$(WITH_TOOLS) cargo clippy $(WORKSPACE) --all-targets -- -D warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check

typecheck: build
	$(BIN)/mypy
	$(BIN)/stubtest inferna._native

format: .venv/ready
	cargo fmt --all
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

bench: build
	$(BIN)/python -m benches $(ARGS)

# Runs on any x86-64 CPU with AVX2. The flags are spelled out because ggml drops them in silence
# when SOURCE_DATE_EPOCH is set. Any RUSTFLAGS replace the native tuning in .cargo/config.toml.
wheel: .venv/ready
	RUSTFLAGS="-Ctarget-cpu=$(if $(filter x86_64,$(shell uname -m)),x86-64,generic)" \
	GGML_NATIVE=OFF GGML_SSE42=ON GGML_AVX=ON GGML_AVX2=ON GGML_BMI2=ON GGML_FMA=ON GGML_F16C=ON \
	$(WITH_TOOLS) --worker maturin build --release --out dist

download: build
	$(BIN)/inferna pull smollm2:360m

clean:
	rm -rf .venv dist python/inferna/_native.*.so python/inferna/sd/bin

.venv/ready: tools/requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement $<
	touch $@
