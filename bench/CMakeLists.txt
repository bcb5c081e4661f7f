find_package(benchmark REQUIRED)

add_executable(bench_products products.cc)
target_link_libraries(bench_products PRIVATE gallop_kernels benchmark::benchmark)
