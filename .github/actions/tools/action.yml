name: tools
description: Installs Python, Rust and what `make` needs

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"
    # Only this variable comes before rust-toolchain.toml, which follows the stable release.
    - run: echo RUSTUP_TOOLCHAIN=1.95.0 >> "$GITHUB_ENV"
      shell: bash
    - uses: dtolnay/rust-toolchain@master
      with:
        toolchain: ${{ env.RUSTUP_TOOLCHAIN }}
        components: clippy, rustfmt
    - if: runner.os == 'Windows'
      uses: ilammy/msvc-dev-cmd@v1
    # Git's own link.exe would hide the linker, and the usual cache's paths are too long for MSVC.
    - if: runner.os == 'Windows'
      run: |
        choco install make
        rm /usr/bin/link
        echo INFERNA_BUILD_CACHE=C:/b >> "$GITHUB_ENV"
      shell: bash
