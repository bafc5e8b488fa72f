# Sets `variable` to what links LLVM, MLIR and LLD from their archives. Debian's CMake targets for those name
# the shared LLVM. The linker takes only the members that are used, which leaves out the other targets and
# dialects.
function(ingot_static_llvm variable folder)
  file(GLOB archives ${folder}/libMLIR*.a ${folder}/libLLVM*.a ${folder}/libPolly*.a)
  # LLD registers every target, and LLVM's static plugins, for a link-time optimizer that Ingot never runs.
  list(FILTER archives EXCLUDE REGEX "libPolly|libLLVMExtensions")
  set(${variable} "$<LINK_GROUP:RESCAN,${archives}>" PARENT_SCOPE)
endfunction()
