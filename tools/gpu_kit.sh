#!/usr/bin/env bash
# Checks inferna on this machine's GPU, and races it against llama-server. It uses no network.
# Put it in a folder with the kit's parts. It needs Python, CMake, a C++ compiler and, for CUDA,
# nvcc. `run.sh --help` lists the steps. What it prints is also added to report.txt.
set -euo pipefail
cd "$(dirname "$0")"
python=${PYTHON:-python3}
sums='@SUMS@'

if [ "$(cat kit/unpacked 2>/dev/null)" != "$sums" ]; then
  sha256sum --check --quiet <<< "$sums" || {
    echo "A part of the kit is missing or damaged; copy it again." >&2
    exit 1
  }
  cut -c67- <<< "$sums" | xargs cat | tar --extract --gzip --no-same-owner
  pip=("$python" "$(echo kit/wheels/pip-*.whl)/pip" --isolated install --quiet --no-index --upgrade
    --disable-pip-version-check --root-user-action ignore --no-warn-conflicts --target kit/site)
  { "${pip[@]}" --find-links kit/wheels -r kit/requirements.txt && "${pip[@]}" --no-deps kit/*.whl; } || {
    echo "The kit does not suit $("$python" --version) on this system; name another in PYTHON." >&2
    exit 1
  }
  echo "$sums" > kit/unpacked
fi

kit=$PWD/kit
export PYTHONPATH=$kit:$kit/site PYTHONUNBUFFERED=1 INFERNA_BUILD_CACHE=$kit HF_HUB_OFFLINE=1
if [ -d "$kit/vulkan" ]; then
  export VULKAN_SDK=$kit/vulkan CMAKE_PREFIX_PATH=$kit/vulkan PATH=$kit/vulkan/bin:$PATH
  export LD_LIBRARY_PATH=$kit/vulkan/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
elif nvcc=$(PATH=$PATH:/usr/local/cuda/bin command -v nvcc); then
  toolkit=$(dirname "$(dirname "$(realpath "$nvcc")")")
  export PATH=$PATH:$toolkit/bin
  export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$toolkit/lib64:$toolkit/lib
fi
"$python" -c 'import inferna' || {
  echo "If a library is missing, put its folder on LD_LIBRARY_PATH. A kit for CUDA needs" \
    "the cuBLAS of the major version that it was built with." >&2
  exit 1
}
"$python" -m benches.kit "$@" | tee --append report.txt
