# This workflow has not run. It passes actionlint.
# It keeps what it builds as the run's artifacts, and publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    name: Wheel for ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    defaults:
      run:
        shell: bash
    steps:
      # The stored runs must keep their bytes.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist
          manylinux: "2_28"
      - name: The wheel installs, and reads a run that 0.1.0 stored
        run: |
          python -m pip install dist/*.whl
          llmdump verify tests/stored/v1/recording
      - name: The tag is the wheel's version
        if: github.ref_type == 'tag'
        run: test "$(llmdump --version)" = "llmdump ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: llmdump-wheel-${{ matrix.os }}
          path: dist

  android:
    name: Android package
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add rust-src
      - run: android/build --out llmdump && android/build --out llmdump --minimal
      - run: tar -czf llmdump-android.tar.gz llmdump
      - uses: actions/upload-artifact@v4
        with:
          name: llmdump-android
          path: llmdump-android.tar.gz
