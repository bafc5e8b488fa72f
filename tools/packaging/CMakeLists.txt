# What `cmake --install` and a wheel put where (docs/install.md).
if(SKBUILD)
  set(CMAKE_INSTALL_LIBDIR ingot/lib)
  set(CMAKE_INSTALL_INCLUDEDIR ingot/include)
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Ingot)
set(internal_headers ${CMAKE_INSTALL_INCLUDEDIR}/ingot/internal)

# Installs `target` as Ingot::NAME, whose users find its headers in the folders that follow.
function(ingot_install_library target name component)
  get_property(folders TARGET ${target} PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
  list(TRANSFORM folders REPLACE "^.+$" "$<BUILD_INTERFACE:\\0>")
  set_target_properties(${target} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${folders}" EXPORT_NAME ${name})
  install(TARGETS ${target} EXPORT ${component} COMPONENT ${component} INCLUDES DESTINATION ${ARGN})
endfunction()

ingot_install_library(ingot_runtime runtime runtime ${CMAKE_INSTALL_INCLUDEDIR})
ingot_install_library(ingot_runtime_static runtime_static runtime ${CMAKE_INSTALL_INCLUDEDIR})
# A project in C alone links with the C compiler.
target_link_libraries(ingot_runtime_static INTERFACE $<INSTALL_INTERFACE:stdc++> $<INSTALL_INTERFACE:m>)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/runtime/include/ TYPE INCLUDE COMPONENT runtime)
install(EXPORT runtime NAMESPACE Ingot:: DESTINATION ${package_folder} COMPONENT runtime)

configure_file(IngotConfig.cmake.in IngotConfig.cmake @ONLY)
write_basic_package_version_file(IngotConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/IngotConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/IngotConfigVersion.cmake
  DESTINATION ${package_folder} COMPONENT runtime)

# Relative to the file itself, so that the prefix may be chosen at install time and moved afterwards.
file(RELATIVE_PATH pkg_config_to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(ingot.pc.in ingot.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ingot.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT runtime)

if(SKBUILD)
  include(wheel.cmake)
endif()
if(SKBUILD OR NOT INGOT_BUILD_COMPILER)
  return()
endif()

# LLVM's libraries may lie outside the loader's path.
set_target_properties(ingot PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ingot COMPONENT compiler)
ingot_install_library(ingot_api compiler compiler ${CMAKE_INSTALL_INCLUDEDIR} ${internal_headers})
target_compile_features(ingot_api INTERFACE cxx_std_20)

# The API is a static library, so every library of ours that it reaches is installed with it.
set(installed ingot_api ingot_runtime_static)
set(pending ingot_api)
while(pending)
  list(POP_FRONT pending library)
  get_property(links TARGET ${library} PROPERTY LINK_LIBRARIES)
  list(FILTER links INCLUDE REGEX "^ingot_")
  foreach(link IN LISTS links)
    if(NOT link IN_LIST installed)
      ingot_install_library(${link} internal_${link} compiler ${internal_headers})
      list(APPEND installed ${link})
      list(APPEND pending ${link})
    endif()
  endforeach()
endwhile()

install(DIRECTORY ${PROJECT_SOURCE_DIR}/compiler/api/include/ TYPE INCLUDE COMPONENT compiler)
# The public headers include some of these.
install(DIRECTORY ${PROJECT_SOURCE_DIR}/ir DESTINATION ${internal_headers} COMPONENT compiler
  FILES_MATCHING PATTERN *.h)
install(FILES ${PROJECT_SOURCE_DIR}/compiler/custom/operators.h DESTINATION ${internal_headers}/compiler/custom
  COMPONENT compiler)
install(EXPORT compiler NAMESPACE Ingot:: DESTINATION ${package_folder} COMPONENT compiler)
