# Gallop with its libraries, for MinGW; scripts/build-windows runs this. C libraries come from LIBRARIES, header-only
# ones from .env/, and the rest are built from SOURCES.
cmake_minimum_required(VERSION 4.4)
string(REGEX REPLACE "gcc$" windres CMAKE_RC_COMPILER ${CMAKE_C_COMPILER})
project(gallop_windows LANGUAGES C CXX)

get_filename_component(root ../.. ABSOLUTE)
set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/gallop)

# Nothing of .env/ may be found but headers, and those last, since the libraries there are for Linux.
set(prefix ${LIBRARIES}/Library)
set(CMAKE_PREFIX_PATH ${prefix})
set(ENV{CMAKE_PREFIX_PATH} "")
set(ENV{PKG_CONFIG_PATH} "")
set(ENV{PKG_CONFIG_LIBDIR} ${prefix}/lib/pkgconfig)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-idirafter${root}/.env/include>")

# Lets find_package(PACKAGE) succeed with what this file defines.
function(provide package)
  string(TOLOWER ${package} package)
  file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${package}-config.cmake "")
  file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${package}-config-version.cmake "set(PACKAGE_VERSION_COMPATIBLE TRUE)")
endfunction()

# provide_target(PACKAGE TARGET [LINKS ...] [DEFINES ...])
function(provide_target package target)
  cmake_parse_arguments(its "" "" "LINKS;DEFINES" ${ARGN})
  provide(${package})
  add_library(${target} INTERFACE IMPORTED)
  target_link_libraries(${target} INTERFACE ${its_LINKS})
  target_compile_definitions(${target} INTERFACE ${its_DEFINES})
endfunction()

block()
  set(BUILD_SHARED_LIBS ON)
  set(CMAKE_C_FLAGS_RELEASE "-O1 -DNDEBUG")
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
  set(GGML_OPENMP OFF CACHE BOOL "")
  add_subdirectory(${SOURCES}/ggml ggml SYSTEM EXCLUDE_FROM_ALL)
endblock()
provide_target(ggml ggml::ggml-base LINKS ggml-base)

set(SOURCE ${SOURCES}/xgrammar-0.2.9)
block()
  set(CMAKE_CXX_FLAGS_RELEASE "")
  add_subdirectory(../xgrammar xgrammar SYSTEM EXCLUDE_FROM_ALL)
endblock()
target_include_directories(xgrammar INTERFACE ${SOURCE}/include ${SOURCE}/3rdparty/dlpack/include)

add_library(utf8proc STATIC ${SOURCES}/utf8proc/utf8proc.c)
target_include_directories(utf8proc SYSTEM PUBLIC ${SOURCES}/utf8proc)
target_compile_definitions(utf8proc PUBLIC UTF8PROC_STATIC)
provide_target(utf8proc utf8proc::utf8proc LINKS utf8proc)

add_library(highway STATIC highway.cc)
target_compile_definitions(highway PUBLIC HWY_HEADER_ONLY)
provide_target(hwy hwy::hwy LINKS highway)

include_directories(SYSTEM ${prefix}/include)
provide_target(CURL CURL::libcurl LINKS ${prefix}/lib/libcurl.lib)
provide_target(OpenSSL OpenSSL::Crypto LINKS ${prefix}/lib/libcrypto.lib)
provide_target(pcre2 pcre2::pcre2-8-shared LINKS ${prefix}/lib/pcre2-8.lib)
provide_target(libjpeg-turbo libjpeg-turbo::turbojpeg LINKS ${prefix}/lib/turbojpeg.lib)
provide_target(PNG PNG::PNG LINKS ${prefix}/lib/libpng16.lib)
provide_target(WebP WebP::webp LINKS ${prefix}/lib/libwebp.lib)
provide_target(WebP WebP::webpdemux LINKS ${prefix}/lib/libwebpdemux.lib)
provide_target(httplib httplib::httplib LINKS ${prefix}/lib/libssl.lib crypt32 DEFINES CPPHTTPLIB_OPENSSL_SUPPORT)
provide_target(spdlog spdlog::spdlog DEFINES FMT_HEADER_ONLY)
provide_target(nlohmann_json nlohmann_json::nlohmann_json)
provide_target(CLI11 CLI11::CLI11)

set(CMAKE_UNITY_BUILD ON)
set(GALLOP_TESTS OFF CACHE BOOL "")
add_subdirectory(${root} gallop)

# The tests of the layers that differ on Windows: in their code, or in the compiler's handling of vectors.
set(google ${SOURCE}/3rdparty/googletest)
add_library(gmock STATIC ${google}/googletest/src/gtest-all.cc ${google}/googlemock/src/gmock-all.cc
                         ${google}/googletest/src/gtest_main.cc)
target_include_directories(gmock SYSTEM PUBLIC ${google}/googletest/include ${google}/googlemock/include
                           PRIVATE ${google}/googletest ${google}/googlemock)
target_compile_options(gmock PRIVATE -O0)

foreach(layer base weights kernels)
  file(GLOB sources CONFIGURE_DEPENDS ${root}/tests/unit/${layer}/*.cc)
  add_executable(${layer}_test ${sources})
  set_target_properties(${layer}_test PROPERTIES CXX_STANDARD 23 UNITY_BUILD_BATCH_SIZE 0)
  target_include_directories(${layer}_test PRIVATE ${root}/tests/unit)
  target_compile_options(${layer}_test PRIVATE -O1 -ffp-contract=off)
  target_compile_definitions(${layer}_test PRIVATE GALLOP_ROOT="${root}")
  target_link_libraries(${layer}_test PRIVATE gallop_${layer} gmock)
endforeach()
