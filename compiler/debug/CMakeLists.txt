ingot_glob_sources(sources)
add_library(ingot_debug STATIC ${sources})
target_link_libraries(ingot_debug PUBLIC ingot_compiler ingot_files PRIVATE ingot_passes)
