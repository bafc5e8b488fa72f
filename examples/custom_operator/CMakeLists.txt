add_executable(custom_operator main.cpp)
target_link_libraries(custom_operator PRIVATE ingot::ingot)
