# Builds an archive for each system and kind of GPU. A tag such as v0.1.0 also makes a draft release of them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  archive:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: linux, gpu: vulkan, runner: ubuntu-24.04, target: package }
          - { system: linux, gpu: cuda, runner: ubuntu-24.04, target: package }
          - { system: macos, gpu: metal, runner: macos-15, target: package }
          - { system: windows, gpu: vulkan, runner: ubuntu-24.04, target: package-windows }
          - { system: windows, gpu: cuda, runner: ubuntu-24.04, target: package-windows }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: make ${{ matrix.target }} GPU=${{ matrix.gpu }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.system }}-${{ matrix.gpu }}
          path: |
            build/gallop-*.tar.gz
            build/gallop-*.zip
          if-no-files-found: error

  # On a machine that has none of the build's tools. The CUDA archives cannot start without NVIDIA's driver.
  answer:
    needs: archive
    strategy:
      fail-fast: false
      matrix:
        include:
          - { archive: linux-vulkan, runner: ubuntu-24.04, unpack: tar -xzf }
          - { archive: macos-metal, runner: macos-15, unpack: tar -xzf }
          - { archive: windows-vulkan, runner: windows-2025, unpack: 7z x }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: ${{ matrix.archive }}
      - shell: bash
        run: |
          ${{ matrix.unpack }} gallop-*
          mv gallop-*/ unpacked
          unpacked/bin/gallop run HuggingFaceTB/SmolLM2-135M-Instruct "What is the capital of France?" \
            --temp 0 -n 16 < /dev/null | tee answer
          grep Paris answer

  release:
    needs: answer
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum gallop-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes gallop-* SHA256SUMS
