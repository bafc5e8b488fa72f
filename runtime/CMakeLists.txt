find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

ingot_glob_sources(sources)
add_library(ingot_runtime_objects OBJECT ${sources})
target_include_directories(ingot_runtime_objects PRIVATE include ${PROJECT_SOURCE_DIR})
target_include_directories(ingot_runtime_objects SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR} ${DLPACK_INCLUDE_DIR})
target_compile_definitions(ingot_runtime_objects PRIVATE INGOT_VERSION="${PROJECT_VERSION}")
# Generated kernels lack the type signature that this sanitizer reads from just before a function.
target_compile_options(ingot_runtime_objects PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set_source_files_properties(checksum_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
endif()
set_target_properties(ingot_runtime_objects PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

# Applications link the shared library. Ingot's own programs link the static one, and may use its internals.
add_library(ingot_runtime SHARED $<TARGET_OBJECTS:ingot_runtime_objects>)
add_library(ingot_runtime_static STATIC $<TARGET_OBJECTS:ingot_runtime_objects>)
add_library(Ingot::runtime ALIAS ingot_runtime)
add_library(Ingot::runtime_static ALIAS ingot_runtime_static)
foreach(library ingot_runtime ingot_runtime_static)
  target_include_directories(${library} INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)
  target_link_libraries(${library} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
target_include_directories(ingot_runtime_static INTERFACE ${PROJECT_SOURCE_DIR})

# The pool's threads outlive every program, so their code must survive dlclose.
target_link_options(ingot_runtime PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete LINKER:--as-needed)
set_target_properties(ingot_runtime PROPERTIES
  SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
