find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/ingot)

add_custom_target(ingot_python_package)

# Builds the sources in FOLDER into the module ingot._FOLDER.
function(ingot_python_module target folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  # The stable ABI takes effect in a wheel for Python 3.12 or later.
  nanobind_add_module(${target} STABLE_ABI NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
  target_link_libraries(${target} PRIVATE ${ARGN})
  # Otherwise the module would export the C API, and could be bound to another copy of the runtime.
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME _${folder} LIBRARY_OUTPUT_DIRECTORY ${package})
  add_dependencies(ingot_python_package ${target})
  # A wheel takes the Python source from the folder that pyproject.toml names.
  if(SKBUILD)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN/lib)
    install(TARGETS ${target} LIBRARY DESTINATION ingot)
  endif()
endfunction()

# Only their headers, so that serving needs no other library.
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
ingot_python_module(ingot_python native ingot_runtime_static fmt::fmt-header-only nlohmann_json::nlohmann_json)
# These need nothing else of the compiler.
foreach(source ir/support/element_digest ir/support/hasher ir/tensor/dtype ir/formats/json/json compiler/artifact/layout
    compiler/artifact/snapshot compiler/files/checkpoint compiler/files/replaced_file compiler/files/safetensors_index)
  target_sources(ingot_python PRIVATE ${PROJECT_SOURCE_DIR}/${source}.cpp)
endforeach()
target_include_directories(ingot_python SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
if(INGOT_BUILD_COMPILER)
  # The shared compiler comes first, so that the archives add only what the command does not use.
  ingot_python_module(ingot_python_compiler compiler $<$<BOOL:${SKBUILD}>:ingot>
    ingot_model ingot_passes ingot_cache ingot_custom ingot_debug)
endif()

# Links, so that an edit to the Python source needs no build.
set(source ${CMAKE_CURRENT_SOURCE_DIR}/ingot)
file(GLOB_RECURSE files RELATIVE ${source} CONFIGURE_DEPENDS ingot/*.py ingot/*.pyi ingot/py.typed)
foreach(file IN LISTS files)
  cmake_path(GET file PARENT_PATH room)
  file(MAKE_DIRECTORY ${package}/${room})
  file(CREATE_LINK ${source}/${file} ${package}/${file} SYMBOLIC COPY_ON_ERROR)
endforeach()

# Shows PyTorch the entry point that pyproject.toml declares, as installing a wheel would.
if(NOT SKBUILD)
  file(WRITE ${PROJECT_BINARY_DIR}/python/ingot.dist-info/METADATA
    "Metadata-Version: 2.1\nName: ingot\nVersion: ${PROJECT_VERSION}\n")
  file(WRITE ${PROJECT_BINARY_DIR}/python/ingot.dist-info/entry_points.txt
    "[torch_dynamo_backends]\ningot = ingot._dynamo.backend:backend\n")
  file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/bin/ingot-generate
    CONTENT "#!${Python_EXECUTABLE}\nfrom ingot._generate.command import main\n\nraise SystemExit(main())\n"
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
endif()
