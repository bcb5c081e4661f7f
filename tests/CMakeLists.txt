find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# One test program for each layer, linked to that layer alone, so a call upwards fails to link.
foreach(layer base weights tokenizer kernels backend models sampling draft engine chat server)
  gallop_find_sources(sources unit/${layer})
  if(NOT sources)
    continue()
  endif()
  add_executable(${layer}_test ${sources})
  target_include_directories(${layer}_test PRIVATE unit)
  target_compile_options(${layer}_test PRIVATE -O1)
  target_compile_definitions(${layer}_test PRIVATE GALLOP_ROOT="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${layer}_test PRIVATE gallop_${layer} GTest::gmock_main rapidcheck)
  gallop_unify_folders(${layer}_test)
  add_test(NAME ${layer} COMMAND ${layer}_test --gtest_brief=1)
  set_tests_properties(${layer} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
endforeach()

# Small programs that let the Python tests compare a layer with a reference library.
file(GLOB probes CONFIGURE_DEPENDS probes/*_probe.cc)
foreach(source ${probes})
  get_filename_component(probe ${source} NAME_WE)
  string(REGEX MATCH "^[a-z]+" layer ${probe})
  add_executable(${probe} ${source})
  target_link_libraries(${probe} PRIVATE gallop_${layer})
endforeach()

add_subdirectory(fuzz)
