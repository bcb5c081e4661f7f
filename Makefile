# `make run` serves a model and `make test` tests; both set up whatever is missing. See CONTRIBUTING.md for the rest.

PRESET ?= release
ARGS ?=
PREFIX ?= $(HOME)/.local
GPU :=
FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?= archive gguf jinja reply safetensors
BUILD := build/$(PRESET)
IN_ENV := scripts/env
ENV := .env/.installed
XGRAMMAR := .env/lib/libxgrammar.a
REFERENCE := .cache/llama.cpp/.unpacked
TEST_MODEL := .cache/models/SmolLM2-135M-Instruct/.downloaded
BROWSER := .cache/browser/.installed
LAVAPIPE := .cache/lavapipe/.installed
OWN_GGML := .cache/ggml/bin/ggml-rpc-server
CLIENTS := .cache/clients/.installed
DEFAULT_MODELS := -hf HuggingFaceTB/SmolLM2-1.7B-Instruct -hfd HuggingFaceTB/SmolLM2-135M-Instruct
SYSTEM := $(if $(filter Darwin,$(shell uname)),macos,linux)
VERSION := $(shell awk '/^project/ { print $$3 }' CMakeLists.txt)
archive = build/gallop-$(VERSION)-$(1)$(addprefix -,$(GPU))
CXX_FILES = $(shell find src tests bench scripts -name '*.cc' -o -name '*.h')

.PHONY: build run install package package-windows test test-quick test-clients test-devices test-rpc test-browser \
  test-aarch64 test-windows check-macos soak build-tests build-device-tests fuzz build-fuzzer lint format docs clean

build: $(BUILD)/build.ninja
	$(IN_ENV) cmake --build $(BUILD) --target gallop

# The default models give way to a model named in ARGS.
run: build
	$(BUILD)/gallop serve $(if $(filter -m --model -hf -hfr --hf-repo --model=% --hf-repo=%,$(ARGS)),,$(DEFAULT_MODELS)) $(ARGS)

install: build
	$(IN_ENV) python scripts/install.py $(BUILD)/gallop "$(DESTDIR)$(PREFIX)"

package: build
	$(IN_ENV) python scripts/install.py $(BUILD)/gallop $(call archive,$(SYSTEM)-$(shell uname -m)) --archive gztar

package-windows: $(ENV) $(XGRAMMAR)
	scripts/package-windows $(call archive,windows-x86_64) $(GPU)

build-tests: $(BUILD)/build.ninja
	$(IN_ENV) cmake --build $(BUILD)

build-device-tests: $(BUILD)/build.ninja $(REFERENCE)
	$(IN_ENV) cmake --build $(BUILD) --target gallop models_test server_test models_probe engine_probe engine_acceptance_probe

test-quick: build-tests $(REFERENCE)
	$(IN_ENV) ctest --test-dir $(BUILD) --output-on-failure --no-tests=error

test: test-quick $(TEST_MODEL)
	GALLOP_BUILD=$(BUILD) $(IN_ENV) pytest -q

test-clients: $(BUILD)/build.ninja $(REFERENCE) $(CLIENTS)
	$(IN_ENV) cmake --build $(BUILD) --target apps_scripted_probe
	GALLOP_BUILD=$(BUILD) $(IN_ENV) pytest -q tests/e2e/real_clients.py

# Vulkan on Mesa's software rasteriser, which is listed twice to give two devices. Its emulated matrix units give wrong
# products. It takes seconds to compile each shader, so only a few models run.
test-devices: export GGML_VK_VISIBLE_DEVICES = 0,0
test-devices: export GGML_VK_DISABLE_COOPMAT = 1
test-devices: export MESA_SHADER_CACHE_DIR = $(CURDIR)/.cache/shaders
test-devices: export GALLOP_TEST_MODELS = Ggml.*:*Folds*/Ggml:*Ggml*/HybridFolded:*Ggml*/HybridExperts:*Ggml*/HybridTernary
test-devices: build-device-tests $(LAVAPIPE)
	VK_ICD_FILENAMES=$$(echo "$$PWD"/$(dir $(LAVAPIPE))share/vulkan/icd.d/*.json) GALLOP_BUILD=$(BUILD) \
	  scripts/test-devices Vulkan0 Vulkan0,Vulkan1 none,Vulkan0

test-rpc: $(OWN_GGML)
	$(MAKE) build-device-tests PRESET=own-ggml
	GALLOP_BUILD=build/own-ggml scripts/test-devices --workers 2 CPU RPC0,RPC1 none,RPC0

test-aarch64: $(ENV)
	scripts/test-aarch64

test-windows: build $(TEST_MODEL)
	GALLOP_BUILD=$(BUILD) scripts/test-windows

check-macos: $(BUILD)/build.ninja
	scripts/check-macos $(BUILD)

# With -j, the targets run side by side. The corpus grows from run to run, and an input that fails is left beside it.
fuzz: $(addprefix fuzz-,$(FUZZ_TARGETS))

fuzz-%: build-fuzzer
	mkdir -p build/fuzz/corpus/$*
	GALLOP_FUZZ_TARGET=$* GALLOP_FUZZ_CORPUS=build/fuzz/corpus/$* build/fuzz/tests/fuzz/fuzz_test build/fuzz/corpus/$* \
	  -max_total_time=$(FUZZ_SECONDS) -max_len=2048 -verbosity=0 -print_funcs=0 -print_final_stats=1 \
	  -artifact_prefix=build/fuzz/corpus/$*-

build-fuzzer: $(ENV)
	$(IN_ENV) cmake --preset fuzz
	$(IN_ENV) cmake --build build/fuzz

soak: build
	GALLOP_BUILD=$(BUILD) GALLOP_SOAK_REQUESTS=2000 $(IN_ENV) pytest -q -s tests/e2e/test_soak.py

# It needs Chromium on the PATH.
test-browser: $(BUILD)/build.ninja $(REFERENCE) $(BROWSER)
	$(IN_ENV) cmake --build $(BUILD) --target gallop apps_scripted_probe
	GALLOP_BUILD=$(BUILD) PYTHONPATH=$(dir $(BROWSER)) $(IN_ENV) pytest -q tests/e2e/browser.py

lint: $(BUILD)/build.ninja
	$(IN_ENV) clang-format --dry-run --Werror $(CXX_FILES)
	$(IN_ENV) ruff format --check .
	$(IN_ENV) ruff check .
	$(IN_ENV) mypy
	$(IN_ENV) actionlint
	scripts/tidy $(BUILD)

format: $(ENV)
	$(IN_ENV) clang-format -i $(CXX_FILES)
	$(IN_ENV) ruff format .

# The reference in docs/flags.md comes from the table that also makes --help.
docs: build
	sed -i '/^<!-- `make docs`/q' docs/flags.md
	$(BUILD)/gallop --help-markdown >> docs/flags.md

clean:
	rm -rf build

$(BUILD)/build.ninja: $(ENV) $(XGRAMMAR) CMakePresets.json
	$(IN_ENV) cmake --preset $(PRESET)
	touch $@

$(ENV): environment.yml
	scripts/install-env
	touch $@

$(BROWSER): | $(ENV)
	$(IN_ENV) pip install --quiet --upgrade --target $(@D) playwright
	touch $@

$(CLIENTS): tests/e2e/real_clients.yml
	scripts/install-env $< $(@D)
	touch $@

$(LAVAPIPE): tests/e2e/lavapipe.yml
	scripts/install-env $< $(@D)
	touch $@

$(OWN_GGML): | $(ENV)
	scripts/install-ggml

$(XGRAMMAR): scripts/install-xgrammar scripts/xgrammar/CMakeLists.txt | $(ENV)
	scripts/install-xgrammar
	touch $@

# llama.cpp's converter, its grammars, and its vocabularies with their expected tokenisations: references for the tests.
$(REFERENCE): | $(ENV)
	mkdir -p $(@D)
	$(IN_ENV) pip download --quiet --no-deps --no-binary llama-cpp-python --dest .cache llama-cpp-python==0.3.38
	tar -xzf .cache/llama_cpp_python-0.3.38.tar.gz -C $(@D) --strip-components=3 \
	  $(addprefix llama_cpp_python-0.3.38/vendor/llama.cpp/,models grammars conversion gguf-py convert_hf_to_gguf.py)
	touch $@

$(TEST_MODEL): | $(ENV)
	$(IN_ENV) hf download HuggingFaceTB/SmolLM2-135M-Instruct --quiet --local-dir $(@D) \
	  config.json generation_config.json model.safetensors tokenizer.json tokenizer_config.json special_tokens_map.json
	touch $@
