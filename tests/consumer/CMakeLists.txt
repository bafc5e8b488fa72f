# A project of its own, which test_install.py builds against an installed Ingot.
cmake_minimum_required(VERSION 3.25)
project(Consumer C)

set(examples ${CMAKE_CURRENT_SOURCE_DIR}/../../examples)

if(WITH_COMPILER)
  enable_language(CXX)
  find_package(Ingot 0.1 REQUIRED COMPONENTS compiler)
  add_executable(custom_operator ${examples}/custom_operator/main.cpp)
  target_link_libraries(custom_operator PRIVATE Ingot::compiler)
else()
  find_package(Ingot 0.1 REQUIRED)
  foreach(library runtime runtime_static)
    add_executable(with_${library} ${examples}/embed_c/main.c)
    target_link_libraries(with_${library} PRIVATE Ingot::${library})
  endforeach()
endif()
