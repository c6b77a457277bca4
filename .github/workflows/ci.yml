name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.14"]  # the oldest, and the newest that every dependency has wheels for
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install the Cortex-M compiler and emulator
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm
      - run: make lint test
      - run: PATH="$PWD/.venv/bin:$PATH" examples/run.sh

  short-run:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install .
      - run: orbital-bench doctor
      - name: Run the demo, and then again from its store
        run: |
          orbital-bench run demo --jobs 2
          orbital-bench run demo
          test -s runs/demo/report.html
      - run: orbital-bench export runs/demo S25-TRADES --model eegnet --subject 1 --out decoder.onnx
      - run: orbital-bench leaderboard check

  leaderboard:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 2
          persist-credentials: false
      - name: Let a fork only add boards and entries
        if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository
        # The checkout is the merge, so its first parent is the branch that the request aims at.
        run: |
          changed=$(
            git diff --name-only --no-renames HEAD^1 HEAD -- leaderboard/verifiers leaderboard/verdicts
            git diff --name-only --no-renames --diff-filter=a HEAD^1 HEAD -- leaderboard/boards leaderboard/entries
          )
          if [ -n "$changed" ]; then
            echo "Only a maintainer may change verifiers, verdicts, or existing boards and entries:"
            echo "$changed"
            exit 1
          fi
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install without torch
        run: |
          pip install --no-deps .
          pip install click cryptography filelock jinja2 lazy-loader matplotlib numpy pluggy pydantic ruamel.yaml safetensors scipy
      - name: Check the entries, and that LEADERBOARD.md is up to date
        run: orbital-bench leaderboard check
      - name: Build the site
        run: orbital-bench leaderboard build
      - if: github.event_name != 'pull_request'
        uses: actions/upload-pages-artifact@v5
        with:
          path: leaderboard/site

  publish:
    if: github.event_name != 'pull_request' && github.ref == 'refs/heads/main'
    needs: [test, leaderboard]
    runs-on: ubuntu-latest
    timeout-minutes: 15
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v5
