ingot_glob_sources(sources)
add_library(ingot_custom STATIC ${sources})
target_link_libraries(ingot_custom PUBLIC ingot_artifact)
