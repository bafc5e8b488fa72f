find_package(GTest REQUIRED)

# One test program from every *_test.cpp file under `folder`, linked with the libraries that follow.
function(ingot_add_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/*_test.cpp)
  if(NOT sources)
    return()
  endif()
  string(REPLACE "/" "_" name ${folder}_tests)
  add_executable(${name} ${sources})
  # Test macros expand to a great deal of code, and optimizing it only slows the build.
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  if(name STREQUAL "ir_tests")
    ingot_precompile_headers(${name} <gmock/gmock.h> <gtest/gtest.h>)
  else()
    target_precompile_headers(${name} REUSE_FROM ir_tests)
  endif()
  add_test(NAME ${name} COMMAND ${name})
endfunction()

ingot_add_tests(ir ingot_ir)
ingot_add_tests(passes ingot_passes)
ingot_add_tests(api ingot_api ingot_passes)
ingot_add_tests(runtime ingot_artifact ingot_files)
# It compiles the pool's inline code too, which calls generated kernels.
set_source_files_properties(runtime/thread_pool_test.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function> SKIP_PRECOMPILE_HEADERS ON)
ingot_add_tests(compiler ingot_model ingot_cache ingot_custom ingot_debug)
add_subdirectory(cuda)
add_subdirectory(instrumented)

add_executable(ingot_run_raw runtime/run_raw.cpp)
target_link_libraries(ingot_run_raw PRIVATE ingot_runtime_static)

find_program(FILECHECK NAMES FileCheck-22 FileCheck REQUIRED)
file(GLOB_RECURSE cases CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} filecheck/*.fx)
foreach(case IN LISTS cases)
  add_test(NAME ${case} COMMAND filecheck/run $<TARGET_FILE:ingot> ${FILECHECK} ${case}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endforeach()
get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES ENVIRONMENT INGOT_VERIFY_LOOPS=1)
