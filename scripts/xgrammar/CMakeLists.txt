# Builds XGrammar's sources, found in SOURCE, without the -O3, debug information and LTO of its own project.
cmake_minimum_required(VERSION 3.28)
project(xgrammar LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include_directories(${SOURCE}/include ${SOURCE}/3rdparty/picojson ${SOURCE}/3rdparty/dlpack/include)
# Its warnings and errors then go to functions of ours, not to stderr.
add_compile_definitions(XGRAMMAR_LOG_CUSTOMIZE=1 NDEBUG)
add_compile_options(-w)

# Only what runs for each token or for each new grammar is worth the optimiser's time.
file(GLOB hot ${SOURCE}/cpp/*.cc ${SOURCE}/cpp/support/*.cc ${SOURCE}/cpp/converter_ext/*.cc)
set(cold ${hot})
set(hot_names "/(earley_parser|fsm|fsm_builder|grammar_(builder|compiler|functor|matcher|parser)|tokenizer_info)\\.cc$")
list(FILTER hot INCLUDE REGEX ${hot_names})
list(FILTER cold EXCLUDE REGEX ${hot_names})

add_library(cold OBJECT ${cold})
add_library(xgrammar STATIC ${hot})
target_link_libraries(xgrammar PRIVATE cold)
target_compile_options(xgrammar PRIVATE -O1 -finline-small-functions)
foreach(target cold xgrammar)
  target_precompile_headers(${target} PRIVATE <algorithm> <bitset> <functional> <iomanip> <iostream> <map> <memory>
                            <optional> <queue> <set> <sstream> <unordered_set> <variant> <picojson.h>)
endforeach()

install(TARGETS xgrammar ARCHIVE DESTINATION lib)
install(DIRECTORY ${SOURCE}/include/xgrammar ${SOURCE}/3rdparty/dlpack/include/dlpack DESTINATION include)
