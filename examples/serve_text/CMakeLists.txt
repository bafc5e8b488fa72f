cmake_minimum_required(VERSION 3.20)
project(ServeText CXX)

# Inside Ingot's own build the target exists already.
if(NOT TARGET Ingot::runtime)
  find_package(Ingot REQUIRED)
endif()
find_package(Threads REQUIRED)

add_executable(serve_text main.cpp)
target_compile_features(serve_text PRIVATE cxx_std_20)
target_link_libraries(serve_text PRIVATE Ingot::runtime Threads::Threads)
