# One library that stands in for both NVIDIA's driver and cuBLASLt. It needs their headers, and nothing else of theirs.
find_path(CUDA_INCLUDE_DIR cublasLt.h HINTS $ENV{CUDA_HOME}/include /usr/local/cuda/include)
find_library(BOOST_CONTEXT boost_context)
if(NOT CUDA_INCLUDE_DIR OR NOT BOOST_CONTEXT)
  message(WARNING "The CUDA target will not be tested: that needs the CUDA Toolkit 13 and Boost.Context")
  return()
endif()

ingot_glob_sources(sources)
add_library(ingot_emulated_gpu MODULE ${sources})
target_include_directories(ingot_emulated_gpu PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(ingot_emulated_gpu SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
target_compile_definitions(ingot_emulated_gpu PRIVATE
  HOST_COMPILER="${CMAKE_CXX_COMPILER}" EMULATION_HEADERS="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(ingot_emulated_gpu PRIVATE ${BOOST_CONTEXT} ${CMAKE_DL_LIBS})
