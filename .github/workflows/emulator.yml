# This workflow has not run. It passes actionlint.
name: Android emulator

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    name: Build with the NDK
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add rust-src
      - run: android/build && android/build --minimal
      - name: The CMake consumer
        run: |
          cmake -S android/consumer -B target/consumer -Dllmdump_DIR="$PWD/target/package" \
            --toolchain "$ANDROID_NDK_HOME/build/cmake/android.toolchain.cmake" \
            -DANDROID_ABI=arm64-v8a -DANDROID_PLATFORM=android-23
          cmake --build target/consumer
      - name: The ndk-build consumer
        run: |
          "$ANDROID_NDK_HOME/ndk-build" -C android/consumer
      - uses: actions/upload-artifact@v4
        with:
          name: llmdump-android
          path: target/package

  device-test:
    name: API ${{ matrix.api }}, ${{ matrix.abi }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { api: 23, abi: x86 }
          - { api: 35, abi: x86_64 }
    steps:
      - uses: actions/checkout@v4
      - name: Build before the emulator takes the cores
        run: |
          rustup component add rust-src
          cargo build -p llmdump-cli
          android/build --abi ${{ matrix.abi }}
          android/build --abi ${{ matrix.abi }} --minimal
      - name: Let the emulator use KVM
        run: sudo chmod a+rw /dev/kvm
      - uses: reactivecircus/android-emulator-runner@v2
        with:
          api-level: ${{ matrix.api }}
          arch: ${{ matrix.abi }}
          script: android/device-test && android/device-test --minimal
