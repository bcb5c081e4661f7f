file(GLOB targets CONFIGURE_DEPENDS *.cc)

if(GALLOP_FUZZ)
  # Only the parsers are built, since sanitisers make compiling slow.
  set(src ${PROJECT_SOURCE_DIR}/src)
  file(GLOB parsers CONFIGURE_DEPENDS ${src}/chat/jinja/*.cc ${src}/chat/reply/*.cc ${src}/chat/tools/*.cc
       ${src}/tokenizer/*.cc ${src}/weights/gguf*.cc ${src}/weights/tensor*.cc)
  foreach(name base/block_pool base/log base/mapped_file base/memory base/partial_file base/posix/files base/posix/pages
          base/linux/cgroup base/linux/machine base/stack base/text engine/cache/archive
          weights/digest weights/extra_codecs weights/json_node weights/names weights/safetensors)
    list(APPEND parsers ${src}/${name}.cc)
  endforeach()
  find_package(ggml REQUIRED)
  find_package(OpenSSL REQUIRED)
  find_package(pcre2 CONFIG REQUIRED COMPONENTS 8BIT)
  find_package(spdlog REQUIRED)
  find_package(utf8proc REQUIRED)
  add_executable(fuzz_test ${targets} ${parsers} drivers/guided.cc)
  target_include_directories(fuzz_test PRIVATE ${src})
  target_compile_options(fuzz_test PRIVATE -fsanitize=fuzzer)
  target_link_options(fuzz_test PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzz_test PRIVATE ggml::ggml-base OpenSSL::Crypto pcre2::pcre2-8-shared spdlog::spdlog
                                          utf8proc::utf8proc)
else()
  add_executable(fuzz_test ${targets} drivers/brief.cc)
  target_compile_options(fuzz_test PRIVATE -O0)
  target_link_libraries(fuzz_test PRIVATE gallop_chat gallop_engine)
  foreach(target archive gguf jinja reply safetensors)
    add_test(NAME fuzz_${target} COMMAND fuzz_test ${target})
  endforeach()
endif()

target_include_directories(fuzz_test PRIVATE ../unit)
target_compile_definitions(fuzz_test PRIVATE GALLOP_ROOT="${PROJECT_SOURCE_DIR}")
gallop_unify_folders(fuzz_test)
