add_executable(embed_c main.c)
target_link_libraries(embed_c PRIVATE ingot_runtime)
set_target_properties(embed_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
