# Builds XGrammar's sources, found in SOURCE, without the -O3, debug information and LTO of its own project.
cmake_minimum_required(VERSION 4.4)
project(xgrammar LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

file(GLOB sources ${SOURCE}/cpp/*.cc ${SOURCE}/cpp/support/*.cc ${SOURCE}/cpp/converter_ext/*.cc)
add_library(xgrammar STATIC ${sources})
target_include_directories(xgrammar PRIVATE ${SOURCE}/include ${SOURCE}/3rdparty/picojson
                                            ${SOURCE}/3rdparty/dlpack/include)
# Its warnings and errors then go to functions of ours, not to stderr.
target_compile_definitions(xgrammar PRIVATE XGRAMMAR_LOG_CUSTOMIZE=1 NDEBUG)
# Files that seldom run get this too, since the linker may take any file's copy of a template.
target_compile_options(xgrammar PRIVATE -w -O1 -finline-small-functions)
target_precompile_headers(xgrammar PRIVATE <algorithm> <bitset> <functional> <iomanip> <iostream> <map> <memory>
                          <optional> <queue> <set> <sstream> <unordered_set> <variant> <picojson.h>)

install(TARGETS xgrammar ARCHIVE DESTINATION lib)
install(DIRECTORY ${SOURCE}/include/xgrammar ${SOURCE}/3rdparty/dlpack/include/dlpack DESTINATION include)
install(FILES ${SOURCE}/LICENSE ${SOURCE}/NOTICE DESTINATION share/licenses/xgrammar)
