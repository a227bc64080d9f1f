name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist
          manylinux: "2_28"
          rust-toolchain: "1.95"
      - name: Test the wheel on the platform that it is for
        shell: bash
        run: |
          python -m pip install dist/*.whl pytest hypothesis numpy
          python -m pytest tests/test_paper.py tests/test_contexts.py tests/test_properties.py
      - uses: actions/setup-python@v5
        with:
          python-version: "3.x"
      - name: Test it on the newest Python
        shell: bash
        run: |
          python -m pip install dist/*.whl pytest hypothesis numpy
          python -m pytest tests/test_paper.py tests/test_contexts.py
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: dist

  versions:
    name: All tests on the ${{ matrix.versions }} Python, Polars and extras
    needs: wheel
    strategy:
      fail-fast: false
      matrix:
        include:
          - { versions: oldest, python: "3.10" }
          - { versions: newest, python: "3.x" }
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: "17"
      - uses: actions/download-artifact@v4
        with:
          name: wheel-ubuntu-24.04
          path: dist
      - run: .ci/install python ${{ matrix.versions }} dist/*.whl
      - run: python -m pytest
        env:
          REQUIRE_SPARK: "1"

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist

  publish:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [wheel, versions, sdist]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
