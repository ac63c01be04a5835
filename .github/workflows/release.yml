# For a tag such as v0.2.0. PyPI must first be told to trust this workflow and its environment.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install maturin ziglang
      - run: rustup target add aarch64-unknown-linux-gnu
      - run: scripts/release
      - name: Build an engine with the wheel
        run: |
          pip install "$(echo target/dist/*x86_64.whl)[rtx]"
          test "v$(kiln --version | cut -d' ' -f2)" = "$GITHUB_REF_NAME"
          kiln convert pipelines/classifier.onnx -o classifier.engine --target tensorrt-rtx --dim batch=1 --dim words=16
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: target/dist

  publish:
    needs: build
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: all
      - run: mkdir dist && mv all/*.whl dist
      - uses: pypa/gh-action-pypi-publish@release/v1
