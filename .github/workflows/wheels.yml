# Builds, tests and publishes the wheels and the source distribution of a tagged version.
name: wheels
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        # The wheel for 3.12 uses the stable ABI, and so serves later versions too.
        python: ["3.11", "3.12"]
    runs-on: ${{ matrix.runner }}
    container: debian:12
    env:
      PYTHON: ${{ matrix.python }}
    steps:
      - run: apt-get update -qq && apt-get install -qq --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
      - run: tools/dev wheel -o dist && tools/dev wheel --runtime -o dist
      - if: matrix.runner == 'ubuntu-24.04' && matrix.python == '3.12'
        run: .venv/bin/uv build --sdist --out-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.runner }}-${{ matrix.python }}
          path: dist/ingot*

  # In an image without LLVM.
  test:
    needs: build
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        python: ["3.11", "3.12", "3.13"]
    runs-on: ${{ matrix.runner }}
    container: python:${{ matrix.python }}-bookworm
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: { path: dist, merge-multiple: true }
      - run: tests/packaging/check_wheels.sh dist

  publish:
    needs: test
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with: { path: dist, merge-multiple: true }
      - uses: pypa/gh-action-pypi-publish@release/v1
