# Builds the packages for a tag, and puts them in a draft release.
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
  # In containers, whose C library sets the oldest Linux that a wheel runs on.
  linux:
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: cpu-x86_64
            goal: dist
            image: ubuntu:22.04
          - name: cpu-aarch64
            goal: wheel server-archive
            image: ubuntu:22.04
            runner: ubuntu-24.04-arm
          - name: cuda
            goal: wheel-cuda
            image: nvidia/cuda:12.8.1-devel-ubuntu22.04
          - name: rocm
            goal: wheel-rocm
            image: rocm/dev-ubuntu-22.04:6.3
            packages: hipblas-dev rocblas-dev
          - name: sycl
            goal: wheel-sycl
            image: intel/oneapi-basekit:2025.2.2-0-devel-ubuntu22.04
          - name: vulkan
            goal: wheel-vulkan
            image: debian:trixie
            packages: glslc libvulkan-dev spirv-headers mesa-vulkan-drivers
    runs-on: ${{ matrix.runner || 'ubuntu-24.04' }}
    container: ${{ matrix.image }}
    env:
      GOAL: ${{ matrix.goal }}
      PACKAGES: ${{ matrix.packages }}
      CUDAARCHS: 75-real;80-real;86-real;89-real;90;120-real
      GFX_NAME: gfx1030;gfx1100;gfx90a;gfx942
      DEBIAN_FRONTEND: noninteractive
    steps:
      - run: echo "build-essential ca-certificates curl git $PACKAGES" | (apt-get update && xargs apt-get install -y)
      - uses: actions/checkout@v5
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: ./.github/actions/tools
      # The image engine's crate calls ROCm's compiler by its plain name.
      - if: matrix.name == 'rocm'
        run: echo /opt/rocm/llvm/bin >> "$GITHUB_PATH"
      - run: xargs make PYTHON=python <<< "$GOAL"
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.name }}
          path: dist
      # A runner has no GPU. Vulkan runs on Mesa's lavapipe, and the others fall back to the CPU.
      - if: matrix.name == 'vulkan'
        run: echo GGML_VK_VISIBLE_DEVICES=0 >> "$GITHUB_ENV"
      - run: find dist -name '*.whl' -exec python -m pip install {} +
      - run: inferna check

  desktop:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    env:
      MACOSX_DEPLOYMENT_TARGET: "13.3"
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/tools
      - run: make wheel server-archive PYTHON=python
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.os }}
          path: dist
      - run: python -m pip install dist/*.whl
      - run: inferna gen -m smollm2:135m -p "Name a river." -n 8
      - run: inferna check

  release:
    if: github.ref_type == 'tag'
    needs: [linux, desktop]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: find dist -type f -exec gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" {} +
        env:
          GH_TOKEN: ${{ github.token }}
