name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  checks:
    runs-on: ubuntu-24.04
    # .ci/run installs Debian's packages, as root.
    container: rust:1.100-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          # A test installs the last commit with `cargo install --git`.
          fetch-depth: 0
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Install what .ci/run assumes
        run: |
          apt-get update -qq && apt-get install -y -qq python3-venv
          rustup component add clippy rustfmt
          git config --global --add safe.directory '*'
      - run: .ci/run

  # No Docker engine answers in that container, so .ci/run leaves this suite out. Here it tests the image from source.
  deploy:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: pip install -r tests/clients/requirements.txt
      - run: docker build -f deploy/Dockerfile -t seawall .
      - run: tests/deploy/run --image seawall
