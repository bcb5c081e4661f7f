cmake_minimum_required(VERSION 4.4)
project(gallop VERSION 0.1.0 LANGUAGES C CXX)

# conda-forge's compilers for Windows and for Arm are a release behind.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16 AND NOT CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "Gallop needs GCC 16, not ${CMAKE_CXX_COMPILER_VERSION}. `make build` installs it.")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Exactness rests on this: left alone, the compiler fuses a multiply and an add in one loop and not in its twin.
add_compile_options(-ffp-contract=off)

option(GALLOP_TESTS "Build the tests and benchmarks" ON)
option(GALLOP_FUZZ "Build the guided fuzzer alone" OFF)

# The sources below `folder`, but for those in folders that are named after other systems.
function(gallop_find_sources result folder)
  file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${folder}/*.cc)
  if(WIN32)
    list(FILTER sources EXCLUDE REGEX "/(posix|linux|macos)/")
  elseif(APPLE)
    list(FILTER sources EXCLUDE REGEX "/(linux|windows)/")
  else()
    list(FILTER sources EXCLUDE REGEX "/(macos|windows)/")
  endif()
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Compiles each folder's files as one, so their private names must differ. Most of a small file's build time goes to
# the templates of the standard library, and this pays it once for a folder.
function(gallop_unify_folders target)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    get_filename_component(folder ${source} DIRECTORY)
    get_filename_component(folder ${folder} NAME)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
endfunction()

if(GALLOP_FUZZ)
  add_subdirectory(tests/fuzz)
  return()
endif()

add_subdirectory(src)
if(GALLOP_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
