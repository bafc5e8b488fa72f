ingot_glob_sources(sources)
add_library(ingot_import STATIC ${sources})
target_link_libraries(ingot_import PUBLIC ingot_files)
