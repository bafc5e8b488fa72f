find_package(fmt REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)

ingot_add_library(ingot_ir)
target_include_directories(ingot_ir PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(ingot_ir PUBLIC fmt::fmt PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(ingot_ir SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
