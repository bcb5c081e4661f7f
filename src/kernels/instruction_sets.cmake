target_compile_options(gallop_kernels PRIVATE $<$<CONFIG:Release>:-O3>)
# Highway includes each file again for each instruction set.
set_target_properties(gallop_kernels PROPERTIES UNITY_BUILD OFF)
# Each instruction set multiplies the build time. SVE's vectors cannot form arrays.
set(instruction_sets HWY_AVX3_DL HWY_AVX2 HWY_SSE2 HWY_NEON_WITHOUT_AES HWY_EMU128 HWY_SCALAR)
list(JOIN instruction_sets "|" instruction_sets)
target_compile_definitions(gallop_kernels PUBLIC "HWY_DISABLED_TARGETS=(~(${instruction_sets}))")

# The integer products once more, for the instruction that product/families.h describes.
set(integer_products blocks.cc i_quants.cc k_quants.cc ternary.cc)
list(TRANSFORM integer_products PREPEND ${CMAKE_CURRENT_LIST_DIR}/product/)
add_library(gallop_dot_kernels OBJECT ${integer_products})
target_link_libraries(gallop_dot_kernels PRIVATE gallop_weights hwy::hwy)
target_compile_options(gallop_dot_kernels PRIVATE $<TARGET_PROPERTY:gallop_kernels,COMPILE_OPTIONS>)
target_compile_definitions(gallop_dot_kernels PRIVATE GALLOP_DOT_EXTENSION HWY_COMPILE_ONLY_STATIC N_AVX2=N_DOT
                           N_NEON_WITHOUT_AES=N_DOT "HWY_BASELINE_TARGETS=(HWY_ARCH_X86?HWY_AVX2:HWY_NEON_WITHOUT_AES)")
set_target_properties(gallop_dot_kernels PROPERTIES UNITY_BUILD OFF)
target_sources(gallop_kernels PRIVATE $<TARGET_OBJECTS:gallop_dot_kernels>)

# Checked in full, the products take most of a sanitised test's time. They write only to their caller's stack, so they
# keep just the address checks on what they read.
file(GLOB products ${CMAKE_CURRENT_LIST_DIR}/product/*.cc)
set(lightly_checked -O2 -fno-sanitize=thread,undefined --param=asan-stack=0 -fno-sanitize-address-use-after-scope)
set_source_files_properties(${products} PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Sanitize>:${lightly_checked}>")
