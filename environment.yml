# Everything that building, testing and linting Gallop needs. `make` installs it into .env/.
name: gallop
channels:
  - conda-forge
dependencies:
  # Toolchain
  - sel(linux): gxx 16.*
  - sel(linux): patchelf
  - sel(osx): clangxx 22.*
  - cmake >=4.4
  - ninja
  - ccache
  - pkg-config
  - clang-tools 22.*
  - clang-22  # For its headers of intrinsics: clang-tidy cannot parse those of GCC.
  # Libraries
  - libhwy 1.4.*
  - llama.cpp 9222 cpu*
  - cpp-httplib 0.43.*
  - nlohmann_json
  - cli11
  - spdlog
  - libcurl
  - libedit
  - openssl
  - pcre2
  - libutf8proc
  - libjpeg-turbo
  - libpng
  - zlib  # For the package file of libpng.
  - libwebp-base
  # Tests
  - gtest
  - gmock
  - rapidcheck
  - benchmark
  - python 3.12.*
  - pip
  - pytest
  - openai
  - anthropic
  - pytorch-cpu
  - transformers
  - tokenizers
  - sentencepiece
  - jinja2
  - pillow
  - jsonschema
  - gguf
  - ruff 0.16.*
  - mypy 1.20.*
  - actionlint
