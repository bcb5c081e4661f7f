# The kernel and exactness tests, with just the code that they run. scripts/test-aarch64 cross-builds this project.
# Headers come from .env/, Highway's small runtime from LIBRARIES, and ggml and GoogleTest from SOURCES.
cmake_minimum_required(VERSION 4.4)
project(gallop_aarch64 LANGUAGES C CXX)

set(CMAKE_BUILD_TYPE Release)
set(CMAKE_C_FLAGS_RELEASE "")
set(CMAKE_CXX_FLAGS_RELEASE "")
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
get_filename_component(root ../.. ABSOLUTE)
set(src ${root}/src)
set(unit ${root}/tests/unit)

add_compile_options(-O1 -ffp-contract=off -ffunction-sections -Wno-psabi)
add_compile_definitions(NDEBUG GALLOP_ROOT="${root}")
# This also drops the parts of ggml.c that need the rest of ggml.
add_link_options(-Wl,--gc-sections)
include_directories(. ${src} ${unit})
include_directories(SYSTEM ${SOURCES}/ggml/include ${SOURCES}/googletest/include ${root}/.env/include)

add_library(hwy::hwy SHARED IMPORTED)
set_target_properties(hwy::hwy PROPERTIES IMPORTED_LOCATION ${LIBRARIES}/lib/libhwy.so)

add_library(gtest ${SOURCES}/googletest/src/gtest-all.cc ${SOURCES}/googletest/src/gtest_main.cc)
target_include_directories(gtest PRIVATE ${SOURCES}/googletest)
target_compile_options(gtest PRIVATE -O0)

add_library(ggml ${SOURCES}/ggml/src/ggml.c ${SOURCES}/ggml/src/ggml-quants.c ${SOURCES}/ggml/src/ggml-threading.cpp)
set(GGML_VERSION_MAJOR 1)
configure_file(${SOURCES}/ggml/src/ggml-version.h.in ggml-version.h)
target_include_directories(ggml PRIVATE ${PROJECT_BINARY_DIR} ${SOURCES}/ggml/src)
target_compile_definitions(ggml PRIVATE _GNU_SOURCE)
set_target_properties(ggml PROPERTIES UNITY_BUILD OFF)

file(GLOB sources ${src}/base/*.cc ${src}/base/linux/*.cc ${src}/base/posix/files.cc ${src}/base/posix/p*.cc
     ${src}/weights/gguf*.cc ${src}/weights/tensor*.cc ${src}/weights/extra_codecs.cc ${src}/weights/names.cc)
add_library(gallop_weights ${sources})
target_compile_definitions(gallop_weights PRIVATE GALLOP_VERSION="" FMT_HEADER_ONLY)
target_compile_options(gallop_weights PRIVATE -O0)
target_link_libraries(gallop_weights ggml)

file(GLOB_RECURSE sources ${src}/kernels/*.cc)
add_library(gallop_kernels ${sources})
target_link_libraries(gallop_kernels gallop_weights hwy::hwy)
include(${src}/kernels/instruction_sets.cmake)

file(GLOB sources ${unit}/kernels/*.cc)
add_executable(kernels_test ${sources})
target_link_libraries(kernels_test gallop_kernels gtest)

file(GLOB sources ${src}/backend/*.cc ${src}/backend/cpu/*.cc)
list(FILTER sources EXCLUDE REGEX "device_load|float_list")
add_library(gallop_backend ${sources})
file(GLOB sources ${src}/models/*.cc)
add_library(gallop_models ${sources})
target_compile_options(gallop_models PRIVATE -O0)
add_executable(invariance_test no_ggml.cc ${unit}/models/invariance_test.cc ${unit}/models/scenario.cc
                               ${unit}/models/tiny_model.cc)
target_link_libraries(invariance_test gallop_models gallop_backend gallop_kernels gtest)
