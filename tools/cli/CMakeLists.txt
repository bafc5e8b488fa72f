find_package(CLI11 REQUIRED)
find_package(Threads REQUIRED)

ingot_glob_sources(sources)
add_executable(ingot ${sources})
target_link_libraries(ingot PRIVATE ingot_import ingot_artifact ingot_passes CLI11::CLI11 Threads::Threads)
# Parsing a command line takes no time, but optimizing CLI11 does.
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O0)

if(TARGET ingot_compiler)
  target_link_libraries(ingot PRIVATE ingot_compiler)
else()
  set_property(SOURCE pending.cpp APPEND PROPERTY COMPILE_DEFINITIONS INGOT_NO_DRIVER)
endif()
if(NOT EXISTS ${PROJECT_SOURCE_DIR}/passes/graph_pipeline.cpp)
  set_property(SOURCE pending.cpp APPEND PROPERTY COMPILE_DEFINITIONS INGOT_NO_PASSES)
endif()
