name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  everything:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  quick:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
        python: ["3.10", "3.x"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python scripts/test

  install:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
        framework: [onnxruntime, jax]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    env:
      FRAMEWORK: ${{ matrix.framework }}
      WORK: ${{ github.workspace }}/../Zoë's thèse (v2)
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Keep to Windows' default limit on a path's length
        if: runner.os == 'Windows'
        shell: powershell
        run: Set-ItemProperty HKLM:\SYSTEM\CurrentControlSet\Control\FileSystem LongPathsEnabled 0
      - name: Install envfit from a wheel
        run: |
          python -m pip wheel --no-deps --wheel-dir "$WORK" .
          cd "$WORK"
          python -m pip install envfit-*.whl
      - name: Install from a lock, use it, and rebuild it
        working-directory: ${{ env.WORK }}
        run: |
          envfit detect
          envfit init --framework "$FRAMEWORK" --python 3.12 --cpu
          envfit lock
          envfit install
          envfit verify --cpu
          envfit run -- pip install tabulate
          envfit add six
          envfit run -- python -c "import $FRAMEWORK, six, tabulate"
          envfit run -- f2py -v
          envfit doctor
          envfit onboard --prefix member --source envfit-*.whl
      - name: Run setup.ps1 under Windows PowerShell 5.1
        if: runner.os == 'Windows'
        working-directory: ${{ env.WORK }}
        run: powershell -ExecutionPolicy Bypass -File setup.ps1
      - name: Run setup.sh
        if: runner.os == 'macOS'
        working-directory: ${{ env.WORK }}
        run: sh setup.sh

  lowest:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: uv venv --python 3.10
      - run: uv pip install --resolution lowest-direct --editable . --group dev
      - run: .venv/bin/python -m pytest -m "not slow" --numprocesses auto
