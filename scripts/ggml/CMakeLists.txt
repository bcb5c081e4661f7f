# Builds ggml and its RPC worker from an unpacked llama.cpp, and none of the rest.
cmake_minimum_required(VERSION 4.4)
project(ggml_for_gallop LANGUAGES C CXX)

set(BUILD_SHARED_LIBS ON)
set(CMAKE_INSTALL_LIBDIR lib)
set(CMAKE_INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/../lib)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
option(GGML_RPC "" ON)
option(GGML_OPENMP "" OFF)
# Outside llama.cpp, CUDA by default launches each kernel of a pass by itself, and has no fast attention for q5_0, q4_1 or
# a mixed cache.
option(GGML_CUDA_GRAPHS "" ON)
set(GGML_CUDA_FA_QUANTS all CACHE STRING "")
add_subdirectory(${SOURCE}/ggml ggml)

add_executable(ggml-rpc-server ${SOURCE}/tools/rpc/rpc-server.cpp)
target_link_libraries(ggml-rpc-server PRIVATE ggml)
install(TARGETS ggml-rpc-server)
