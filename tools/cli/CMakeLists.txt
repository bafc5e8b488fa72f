find_package(CLI11 REQUIRED)
find_package(Threads REQUIRED)

ingot_glob_sources(sources)
if(SKBUILD)
  # In a wheel, the command and the Python module share this one copy of the compiler and LLVM.
  add_library(ingot SHARED ${sources})
else()
  add_executable(ingot ${sources})
endif()
target_link_libraries(ingot PRIVATE ingot_model ingot_artifact ingot_passes ingot_cache CLI11::CLI11 Threads::Threads)
target_link_libraries(ingot PRIVATE ingot_debug ingot_pt2_write ingot_rules ingot_static_library ingot_view)
# Parsing a command line takes no time, but optimizing CLI11 does.
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
ingot_precompile_headers(ingot)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS in_pytorch.py)
file(READ in_pytorch.py script)
file(CONFIGURE OUTPUT in_pytorch.h @ONLY CONTENT [[
#pragma once
#include <string_view>
inline constexpr std::string_view kInPyTorch = R"script(@script@)script";
]])
target_include_directories(ingot PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
