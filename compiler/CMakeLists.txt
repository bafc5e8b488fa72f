add_subdirectory(files)
add_subdirectory(import)
add_subdirectory(artifact)
add_subdirectory(cpu)

add_library(ingot_compiler STATIC driver.cpp)
target_link_libraries(ingot_compiler PUBLIC ingot_ir PRIVATE ingot_passes ingot_cpu)

add_subdirectory(cache)
add_subdirectory(custom)
add_subdirectory(api)
