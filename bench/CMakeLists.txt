find_package(benchmark REQUIRED)

add_executable(bench_products products.cc)
target_link_libraries(bench_products PRIVATE gallop_kernels benchmark::benchmark)

add_executable(bench_grammar EXCLUDE_FROM_ALL grammar.cc)
target_compile_definitions(bench_grammar PRIVATE GALLOP_ROOT="${PROJECT_SOURCE_DIR}")
target_link_libraries(bench_grammar PRIVATE gallop_chat benchmark::benchmark)

add_executable(bench_chat EXCLUDE_FROM_ALL chat.cc)
target_link_libraries(bench_chat PRIVATE gallop_chat benchmark::benchmark)
