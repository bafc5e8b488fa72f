ingot_add_library(ingot_cache)
target_link_libraries(ingot_cache PUBLIC ingot_compiler ingot_artifact ingot_files PRIVATE ingot_cpu ingot_cuda)
# The build ID is what tells a rebuilt compiler from the one before.
target_link_options(ingot_cache INTERFACE LINKER:--build-id=sha1)
