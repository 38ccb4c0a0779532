#!/usr/bin/env bash
# Builds the module for 64-bit Arm, and runs the reference tests and the kernels' checks under qemu.
# For Debian 12 on x86-64, with g++-aarch64-linux-gnu and qemu-user. `make test-arm` runs it.
set -euo pipefail
cd "$(dirname "$0")/.."

target=aarch64-unknown-linux-gnu
home=$INFERNA_BUILD_CACHE/arm
if ! hash aarch64-linux-gnu-g++ qemu-aarch64 apt-get; then
  echo "This needs Debian 12, and: apt-get install g++-aarch64-linux-gnu qemu-user" >&2
  exit 1
fi

# Unpacks Debian's packages of one architecture into a folder, and installs nothing.
unpack() {
  local folder=$1 architecture=$2 work
  shift 2
  work=$(mktemp -d)
  mkdir -p "$work/lists/partial" "$folder"
  local apt=(apt-get -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
    -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o APT::Sandbox::User="$(id -un)")
  (cd "$work" && "${apt[@]}" update && "${apt[@]}" download "$@")
  for package in "$work"/*.deb; do dpkg --extract "$package" "$folder"; done
  rm -r "$work"
}

if [ ! -e "$home/ready" ]; then
  # Debian's Rust comes with a standard library for Arm.
  read -ra rust < <(apt-cache depends --recurse --important rustc-web |
    grep -E '^(rustc-web|libstd-rust-web|libllvm|libz3)' | grep -v : | xargs)
  unpack "$home/rust" amd64 "${rust[@]}"
  unpack "$home/rust" arm64 libstd-rust-web-dev
  unpack "$home/root" arm64 python3.11-minimal libpython3.11-{minimal,stdlib} libc6 libgcc-s1 \
    libstdc++6 libbz2-1.0 libexpat1 libffi8 liblzma5 libsqlite3-0 libssl3 libuuid1 zlib1g
  python -m pip install --quiet --upgrade --target "$home/site" --python-version 3.11 \
    --only-binary :all: --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    docstring-parser gguf numpy psutil pydantic pytest pytest-asyncio pytest-timeout safetensors
  touch "$home/ready"
fi

mkdir -p "$home/bin"
cat > "$home/bin/rustc" <<END
#!/bin/sh
LD_LIBRARY_PATH="$home/rust/usr/lib/x86_64-linux-gnu:$home/rust/usr/lib" \
  exec "$home/rust/usr/bin/rustc" --sysroot "$home/rust/usr" "\$@"
END
# With this as its own name, Python starts its children under qemu too.
cat > "$home/bin/python" <<END
#!/bin/sh
PYTHONHOME="$home/root/usr" PYTHONPATH="$home/package:$home/site" \
  exec qemu-aarch64 -cpu neoverse-n1 -L "$home/root" -0 "\$0" "$home/root/usr/bin/python3.11" "\$@"
END
chmod +x "$home"/bin/*
cat > "$home/toolchain.cmake" <<END
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
include("$home/target/engines.cmake")
END

RUSTC=$home/bin/rustc RUSTFLAGS='' CARGO_TARGET_DIR=$home/target \
  CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
  CMAKE_TOOLCHAIN_FILE=$home/toolchain.cmake PYO3_BUILD_EXTENSION_MODULE=1 PYO3_NO_PYTHON=1 \
  BINDGEN_EXTRA_CLANG_ARGS="-I/usr/aarch64-linux-gnu/include -I$(aarch64-linux-gnu-gcc -print-file-name=include)" \
  python tools/inferna_build.py cargo build --release --locked --target $target --package inferna-py

rm -rf "$home/package" && mkdir -p "$home/package"
tar -C python --exclude '*.so' --exclude bin --exclude __pycache__ -c inferna | tar -C "$home/package" -x
cp "$home/target/$target"/release/lib_native.so "$home/package/inferna/_native.abi3.so"

# The host converts the models, which would take qemu long.
for type in Q8_0 F16; do inferna pull "smollm2:135m:$type"; done
"$home/bin/python" -m pytest -p no:cacheprovider --timeout 3600 tests/text/test_reference.py
"$home/bin/python" -m inferna check --only numpy --only weights
