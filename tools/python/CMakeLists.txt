find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/ingot)

ingot_glob_sources(sources)
nanobind_add_module(ingot_python NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(ingot_python PRIVATE ingot_runtime_static)
# Otherwise the module would export the C API, and could be bound to another copy of the runtime.
target_link_options(ingot_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(ingot_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

# Links, so that an edit to the Python source needs no build.
file(GLOB files CONFIGURE_DEPENDS ingot/*.py ingot/*.pyi ingot/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC COPY_ON_ERROR)
endforeach()

# A wheel takes the Python source from the folder that pyproject.toml names.
if(SKBUILD)
  install(TARGETS ingot_python LIBRARY DESTINATION ingot)
endif()
