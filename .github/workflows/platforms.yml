# Tests on the three real systems, and builds the command and the wheel for each. `.ci/run` has all other checks.
name: Platforms

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  CARGO_INCREMENTAL: 0
  # The oldest Rust that the crates support: `rust-version` in Cargo.toml.
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Test the libraries and the command
        run: cargo test --locked --no-fail-fast -p sessionlog -p sessionlog-audit -p sessionlog-cli --tests
      - name: Test with real processes and real kills
        run: "cargo test --locked -p sessionlog-tests --test it -- processes::"

  build:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: actions/setup-python@v6
        with:
          # The wheel uses the stable ABI, so this one serves every later Python too.
          python-version: "3.11"
      - name: Build the command, and import with it
        run: |
          cargo install --locked --path cli --root dist --target-dir target
          dist/bin/sessionlog --store "$RUNNER_TEMP/store" import cli/tests/fixtures/claude-code.jsonl
          dist/bin/sessionlog --store "$RUNNER_TEMP/store" verify
      - name: Build the wheel
        working-directory: python
        run: |
          python -m pip install maturin
          maturin build --release --locked --out ../dist
      - uses: actions/upload-artifact@v5
        with:
          name: sessionlog-${{ runner.os }}-${{ runner.arch }}
          path: |
            dist/bin/*
            dist/*.whl
          if-no-files-found: error
      - name: Test the wheel
        run: |
          wheels=(dist/*.whl)
          python -m pip install pytest anthropic langgraph-checkpoint-conformance langgraph-checkpoint-sqlite \
            "${wheels[0]}[langgraph,openai-agents,claude-agent,testing]"
          # Not by `python -m` from python/, where the sources would hide the installed package.
          pytest python/tests
