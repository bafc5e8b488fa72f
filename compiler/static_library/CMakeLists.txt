find_package(MLIR 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)

ingot_add_library(ingot_static_library)
target_include_directories(ingot_static_library SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(ingot_static_library PUBLIC ingot_files PRIVATE ingot_artifact ingot_cpu ingot_runtime_static)
if(NOT SKBUILD)
  target_link_libraries(ingot_static_library PRIVATE LLVM)
endif()

set(header ${PROJECT_SOURCE_DIR}/runtime/include/ingot/runtime.h)
set_source_files_properties(bundled_runtime.cpp PROPERTIES
  COMPILE_DEFINITIONS "INGOT_RUNTIME_HEADER=\"${header}\";INGOT_RUNTIME_ARCHIVE=\"$<TARGET_FILE:ingot_runtime_static>\""
  OBJECT_DEPENDS "${header};ingot_runtime_static")
