ingot_glob_sources(sources)
add_library(ingot_artifact STATIC ${sources})
target_link_libraries(ingot_artifact PUBLIC ingot_ir ingot_runtime_static)
