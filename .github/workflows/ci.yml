name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    name: The README's two commands on a fresh Linux
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0  # the upgrade test builds the released commit
      - run: bin/setup-from-scratch.sh
      - run: tests/run.sh

  functional:
    name: Every functional test, over both transports
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: tests/run.sh functional

  arm64:
    name: Unit tests on arm64
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: tests/run.sh unit
      - run: make -j4 WERROR=-Werror all entrypoint gate

  old-libraries:
    name: The host tool and its unit tests on Ubuntu 22.04
    runs-on: ubuntu-22.04
    timeout-minutes: 20
    env:
      HOST_ONLY: 1  # the gate needs llhttp, which came later
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: tests/run.sh unit
      - run: make -j4 WERROR=-Werror
      - run: build/sandbox --version

  macos:
    name: Build and unit tests on macOS
    runs-on: macos-15
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: tests/run.sh unit
      - run: make -j3 WERROR=-Werror
      - run: build/sandbox --version
