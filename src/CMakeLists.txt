find_package(Threads REQUIRED)
find_package(CURL REQUIRED)
find_package(ggml REQUIRED)
find_package(hwy 1.4 REQUIRED)
find_package(libjpeg-turbo 3 CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PNG REQUIRED)
find_package(spdlog REQUIRED)
find_package(WebP CONFIG REQUIRED)

# A folder is one library, which sees only the layers and packages named after it.
function(gallop_layer name)
  gallop_find_sources(sources ${name})
  add_library(gallop_${name} STATIC ${sources})
  target_include_directories(gallop_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_options(gallop_${name} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
  target_link_libraries(gallop_${name} PUBLIC ${ARGN})
  gallop_unify_folders(gallop_${name})
endfunction()

gallop_layer(base Threads::Threads spdlog::spdlog nlohmann_json::nlohmann_json)
gallop_layer(weights gallop_base ggml::ggml-base CURL::libcurl OpenSSL::Crypto)
gallop_layer(kernels gallop_weights hwy::hwy)
gallop_layer(backend gallop_kernels ggml::ggml)
gallop_layer(picture gallop_base libjpeg-turbo::turbojpeg PNG::PNG WebP::webp WebP::webpdemux)
gallop_layer(models gallop_backend gallop_picture)

target_compile_definitions(gallop_base PRIVATE GALLOP_VERSION="${PROJECT_VERSION}")
if(WIN32)
  include(base/windows/program.cmake)
else()
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)
  target_link_libraries(gallop_base PRIVATE PkgConfig::libedit ${CMAKE_DL_LIBS})
endif()
if(LINUX AND TARGET ggml::ggml-cuda)
  # It needs NVIDIA's driver, which conda-forge's linker does not look for, and which a builder may lack.
  target_link_options(gallop_backend INTERFACE LINKER:--allow-shlib-undefined)
endif()
include(kernels/instruction_sets.cmake)

find_package(CLI11 REQUIRED)
find_package(httplib REQUIRED)
find_package(pcre2 CONFIG REQUIRED COMPONENTS 8BIT)
find_package(utf8proc REQUIRED)

# XGrammar installs no package file.
if(NOT TARGET xgrammar)
  find_library(XGRAMMAR_LIBRARY xgrammar REQUIRED)
  find_path(XGRAMMAR_HEADERS xgrammar/xgrammar.h REQUIRED)
  add_library(xgrammar UNKNOWN IMPORTED)
  set_target_properties(xgrammar PROPERTIES IMPORTED_LOCATION ${XGRAMMAR_LIBRARY}
                                            INTERFACE_INCLUDE_DIRECTORIES ${XGRAMMAR_HEADERS})
endif()

gallop_layer(tokenizer gallop_weights pcre2::pcre2-8-shared utf8proc::utf8proc)
gallop_layer(sampling gallop_kernels gallop_tokenizer xgrammar)
gallop_layer(draft gallop_sampling gallop_backend)
gallop_layer(engine gallop_draft gallop_models)
gallop_layer(chat gallop_sampling)
gallop_layer(server gallop_engine gallop_chat httplib::httplib)
gallop_layer(apps gallop_server CLI11::CLI11)

# These hold the large header-only libraries, and seldom change.
set_source_files_properties(server/http.cc apps/file_commands.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Probes replace these at link time.
set_source_files_properties(draft/drafter.cc engine/clock.cc engine/runtime_choice.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(gallop main.cc)
target_link_libraries(gallop PRIVATE gallop_apps)
set_target_properties(gallop PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
