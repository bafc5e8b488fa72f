add_executable(ingot_digits digits/predict.cpp)
target_link_libraries(ingot_digits PRIVATE ingot_runtime)

add_subdirectory(embed_c)
if(INGOT_BUILD_COMPILER)
  add_subdirectory(custom_operator)
endif()
