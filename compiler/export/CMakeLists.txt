ingot_glob_sources(sources)
add_library(ingot_export STATIC ${sources})
target_link_libraries(ingot_export PUBLIC ingot_import PRIVATE ingot_passes nlohmann_json::nlohmann_json)
