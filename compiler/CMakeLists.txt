add_subdirectory(files)
add_subdirectory(import)
add_subdirectory(artifact)
add_subdirectory(cpu)
add_subdirectory(cuda)

file(GLOB schedule_sources CONFIGURE_DEPENDS schedule/*.cpp)
add_library(ingot_compiler STATIC back_end.cpp driver.cpp ${schedule_sources})
target_link_libraries(ingot_compiler PUBLIC ingot_ir PRIVATE ingot_passes ingot_cpu ingot_cuda)

add_subdirectory(cache)
add_subdirectory(static_library)
add_subdirectory(custom)
add_subdirectory(api)
