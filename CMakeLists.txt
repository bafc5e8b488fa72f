cmake_minimum_required(VERSION 3.25)
if(SKBUILD)
  include(tools/packaging/wheel_tools.cmake)
endif()
project(Ingot VERSION 0.1.0 LANGUAGES C CXX)

option(INGOT_BUILD_COMPILER "Build the compiler and the ingot command (needs LLVM and MLIR)" ON)
option(INGOT_BUILD_PYTHON "Build the Python package for Python_EXECUTABLE (needs nanobind)" OFF)
option(INGOT_BUILD_TESTS "Build the C++ tests" OFF)
option(INGOT_BUILD_INSTRUMENTED "With the tests, also the fuzzers and the ThreadSanitizer tests (needs Clang)" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
# Without timestamps, ccache can share a precompiled header's users between checkouts.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,Clang>:SHELL:-Xclang -fno-pch-timestamp>")

# Every .cpp file under the current folder.
function(ingot_glob_sources variable)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/*.cpp)
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# Parsing these is two fifths of a typical file's compile time.
set(ingot_precompiled_headers
  <algorithm> <array> <cmath> <filesystem> <functional> <map> <memory> <numeric> <optional> <ranges> <set> <span>
  <string> <unordered_map> <unordered_set> <variant> <vector> <fmt/format.h> <fmt/ranges.h>)

# A static library of the compiler, from every .cpp file under the current folder unless sources follow the name.
function(ingot_add_library name)
  set(sources ${ARGN})
  if(NOT sources)
    ingot_glob_sources(sources)
  endif()
  add_library(${name} STATIC ${sources})
  if(name STREQUAL "ingot_ir")
    target_precompile_headers(${name} PRIVATE ${ingot_precompiled_headers})
  else()
    target_precompile_headers(${name} REUSE_FROM ingot_ir)
  endif()
endfunction()

add_subdirectory(runtime)
if(INGOT_BUILD_COMPILER)
  add_subdirectory(ir)
  add_subdirectory(passes)
  add_subdirectory(compiler)
endif()
add_subdirectory(tools)
if(INGOT_BUILD_PYTHON)
  add_subdirectory(tools/python)
endif()
add_subdirectory(tools/packaging)
add_subdirectory(examples)
if(INGOT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
