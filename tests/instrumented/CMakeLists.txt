# Every build replays the seeds, so the fuzz targets keep compiling and old findings stay fixed.
add_executable(fuzz_seed_tests targets.cpp seeds_test.cpp)
target_compile_options(fuzz_seed_tests PRIVATE -O0)
target_link_libraries(fuzz_seed_tests PRIVATE ingot_model ingot_artifact GTest::gtest_main)
add_test(NAME fuzz_seed_tests COMMAND fuzz_seed_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

if(NOT INGOT_BUILD_INSTRUMENTED)
  return()
endif()

# A program that holds instrumented copies of the sources that the patterns match. The linker then takes only
# the rest from the ordinary libraries, so little is compiled twice.
function(ingot_add_instrumented name sanitizers)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_executable(${name} ${sources})
  set(flags -fsanitize=${sanitizers} -fno-sanitize=function -fno-sanitize-recover=all)
  target_compile_options(${name} PRIVATE -O1 -gline-tables-only ${flags})
  target_compile_definitions(${name} PRIVATE INGOT_VERSION="${PROJECT_VERSION}")
  target_link_options(${name} PRIVATE ${flags})
endfunction()

ingot_add_instrumented(ingot_fuzz fuzzer,address,undefined
  tests/instrumented/fuzz_main.cpp tests/instrumented/targets.cpp
  compiler/files/*.cpp compiler/pt2/read/*.cpp compiler/model/*.cpp compiler/artifact/describe.cpp
  ir/formats/json/*.cpp ir/formats/text/*.cpp ir/sym/*.cpp ir/graph/stored_graph.cpp ir/tensor/tensor*.cpp
  runtime/manifest.cpp runtime/program.cpp runtime/sizes.cpp)
target_link_libraries(ingot_fuzz PRIVATE ingot_model ingot_artifact)

ingot_add_instrumented(runtime_tsan_tests thread
  runtime/*.cpp tests/runtime/serving_test.cpp tests/runtime/thread_pool_test.cpp)
target_link_libraries(runtime_tsan_tests PRIVATE ingot_artifact GTest::gmock GTest::gtest_main)
