# Everything that building, testing and linting Gallop needs. `make` installs it into .env/.
name: gallop
channels:
  - conda-forge
dependencies:
  # Toolchain
  - cxx-compiler
  - gxx 15.*
  - cmake >=3.28
  - ninja
  - ccache
  - pkg-config
  - patchelf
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
  - jsonschema
  - gguf
  - ruff 0.16.*
  - mypy 1.20.*
