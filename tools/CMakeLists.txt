add_subdirectory(bench)
if(INGOT_BUILD_COMPILER)
  add_subdirectory(cli)
endif()
