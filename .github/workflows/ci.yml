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
