# What a wheel holds beside the Python package and the runtime's files.
add_custom_target(ingot_wheel)
add_dependencies(ingot_wheel ingot_python_package ingot_runtime ingot_runtime_static)
set(linked libdlpack-dev libfmt-dev libxxhash-dev nlohmann-json3-dev)

if(INGOT_BUILD_COMPILER)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/compiler_exports.map)
  set_target_properties(ingot PROPERTIES OUTPUT_NAME ingot_compiler LINK_DEPENDS ${exports})
  target_link_options(ingot PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections LINKER:--as-needed
    LINKER:--no-undefined LINKER:-Bsymbolic-functions)

  # `main` is in the library too.
  file(CONFIGURE OUTPUT command.c CONTENT "")
  add_executable(ingot_command ${CMAKE_CURRENT_BINARY_DIR}/command.c)
  target_link_libraries(ingot_command PRIVATE ingot)
  set_target_properties(ingot_command PROPERTIES OUTPUT_NAME ingot INSTALL_RPATH $ORIGIN/../lib)
  add_dependencies(ingot_wheel ingot_command)
  install(TARGETS ingot ingot_command LIBRARY DESTINATION ingot/lib RUNTIME DESTINATION ingot/bin)
  install(PROGRAMS launcher.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME ingot)
  # The last five are the shared libraries that auditwheel copies in.
  list(APPEND linked libcli11-dev liblld-22-dev libmlir-22-dev llvm-22-dev libbz2-1.0 libssl3 libzip4 libzstd1 libfmt9)
endif()

set(licences ${SKBUILD_METADATA_DIR}/licenses)
foreach(package IN LISTS linked)
  if(EXISTS /usr/share/doc/${package}/copyright)
    file(REAL_PATH /usr/share/doc/${package}/copyright licence)
    install(FILES ${licence} DESTINATION ${licences} RENAME ${package})
  endif()
endforeach()
install(FILES /usr/share/common-licenses/Apache-2.0 DESTINATION ${licences} OPTIONAL)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import importlib.metadata as m; print(*(f.locate() for f in m.files('nanobind') if f.name == 'LICENSE'), sep=';')"
  OUTPUT_VARIABLE nanobind_licences OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
list(GET nanobind_licences 0 licence)
install(FILES ${licence} DESTINATION ${licences} RENAME nanobind)
