find_package(Threads REQUIRED)

foreach(part instructions scalars teams sorting tiles attention)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS prelude/${part}.cuh)
  file(READ prelude/${part}.cuh text)
  string(APPEND prelude "${text}\n")
endforeach()
file(CONFIGURE OUTPUT prelude.inc CONTENT "R\"cuda(@prelude@)cuda\"" @ONLY)

# NVRTC is opened when it is first needed, so this builds without a CUDA Toolkit.
ingot_add_library(ingot_cuda)
target_include_directories(ingot_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ingot_cuda PUBLIC ingot_ir PRIVATE ingot_passes ingot_schedule Threads::Threads ${CMAKE_DL_LIBS})
