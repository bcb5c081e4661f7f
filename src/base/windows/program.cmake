# What each Windows program that links base/ needs.

# The manifest makes arguments, variables and narrow paths UTF-8, in the libraries too.
enable_language(RC)
add_library(gallop_manifest OBJECT ${CMAKE_CURRENT_LIST_DIR}/program.rc)
target_include_directories(gallop_manifest PRIVATE ${CMAKE_CURRENT_LIST_DIR})
target_link_libraries(gallop_base INTERFACE $<TARGET_OBJECTS:gallop_manifest> gallop_manifest)

# stdc++exp has std::print's way to the console.
target_link_libraries(gallop_base PUBLIC stdc++exp ws2_32)
# Windows 10, and localtime_r.
target_compile_definitions(gallop_base PUBLIC _WIN32_WINNT=0x0A00 _POSIX_THREAD_SAFE_FUNCTIONS)
# GCC spills AVX vectors to a stack that it cannot align on Windows (its bug 54412).
target_compile_options(gallop_base PUBLIC -Wa,-muse-unaligned-vector-move)
# Each thread gets Linux's 8 MiB, which the limits on nesting assume.
target_link_options(gallop_base INTERFACE LINKER:--stack,8388608)
