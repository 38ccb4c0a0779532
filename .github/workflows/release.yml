# Builds the packages for a tag, and puts them in a draft release. It has never been run.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  cpu:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-14, windows-2022]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install
      - if: runner.os == 'Windows'
        run: choco install make
      - if: runner.os == 'Windows'
        uses: ilammy/msvc-dev-cmd@v1
      # Git's own link.exe would hide the linker.
      - if: runner.os == 'Windows'
        run: rm /usr/bin/link
      - run: make dist PYTHON=python
      - name: Use the wheel
        run: |
          python -m pip install dist/*.whl
          cd "$RUNNER_TEMP"
          inferna gen -m smollm2:135m -p "Name a river." -n 8
          inferna sd info
      - if: matrix.os != 'ubuntu-22.04'
        run: rm dist/inferna-[0-9]*.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: dist/*

  gpu:
    strategy:
      fail-fast: false
      matrix:
        include:
          - backend: cuda
            image: nvidia/cuda:12.8.1-devel-ubuntu22.04
          - backend: rocm
            image: rocm/dev-ubuntu-22.04:6.3
            packages: hipblas-dev rocblas-dev
          - backend: sycl
            image: intel/oneapi-basekit:2025.2.2-0-devel-ubuntu22.04
          - backend: vulkan
            image: debian:trixie
            packages: glslc libvulkan-dev spirv-headers
    runs-on: ubuntu-22.04
    container: ${{ matrix.image }}
    env:
      BACKEND: ${{ matrix.backend }}
      PACKAGES: ${{ matrix.packages }}
      CUDAARCHS: 75;80;86;89;90
      GFX_NAME: gfx1030;gfx1100;gfx90a;gfx942
      DEBIAN_FRONTEND: noninteractive
    steps:
      - run: echo "build-essential ca-certificates curl git $PACKAGES" | (apt-get update && xargs apt-get install -y)
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: dtolnay/rust-toolchain@1.95.0
      - run: make "wheel-$BACKEND" PYTHON=python
      # Wheels of every back end have the same name, so each goes in an archive.
      - run: tar -cf "inferna-$BACKEND-linux-x86_64.tar" -C dist "$BACKEND"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.backend }}
          path: inferna-*.tar

  release:
    if: github.ref_type == 'tag'
    needs: [cpu, gpu]
    runs-on: ubuntu-22.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
