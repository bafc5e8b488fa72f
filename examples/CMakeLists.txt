add_executable(ingot_digits digits/predict.cpp)
target_link_libraries(ingot_digits PRIVATE ingot_runtime)

add_executable(ingot_generate_c generate/main.c)
target_link_libraries(ingot_generate_c PRIVATE ingot_runtime)

add_subdirectory(embed_c)
add_subdirectory(serve_text)

if(INGOT_BUILD_COMPILER)
  foreach(example gpt2 subclasses tracing)
    add_executable(ingot_${example} ${example}/main.cpp)
    target_link_libraries(ingot_${example} PRIVATE ingot::ingot)
  endforeach()
  add_subdirectory(custom_operator)
endif()
