# Links `target` to LLVM and MLIR from their archives. Debian's CMake targets for those name the shared LLVM.
# The linker takes only the members that are used, which leaves out the other dialects.
function(ingot_link_static_llvm target folder)
  file(GLOB archives ${folder}/libMLIR*.a ${folder}/libLLVM*.a)
  # LLD registers every target, and LLVM's plugins, for a link-time optimizer that Ingot never runs.
  set(others ${LLVM_TARGETS_TO_BUILD})
  list(REMOVE_ITEM others X86 AArch64)
  set(unused _Z18getPollyPluginInfov)
  foreach(other IN LISTS others)
    foreach(part AsmParser AsmPrinter Target TargetInfo TargetMC)
      list(APPEND unused LLVMInitialize${other}${part})
    endforeach()
  endforeach()
  list(TRANSFORM unused REPLACE ".+" "void \\0(void) {}")
  list(JOIN unused "\n" source)
  file(CONFIGURE OUTPUT unused_llvm.c CONTENT "@source@\n" @ONLY)
  add_library(ingot_unused_llvm STATIC ${CMAKE_CURRENT_BINARY_DIR}/unused_llvm.c)
  target_link_libraries(${target} PRIVATE "$<LINK_GROUP:RESCAN,ingot_unused_llvm,${archives}>")
endfunction()
