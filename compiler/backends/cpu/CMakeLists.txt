find_package(MLIR 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
find_library(LLD_ELF lldELF REQUIRED HINTS ${LLVM_LIBRARY_DIRS})
find_library(LLD_COMMON lldCommon REQUIRED HINTS ${LLVM_LIBRARY_DIRS})
find_library(ZSTD zstd REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Threads REQUIRED)

ingot_add_library(ingot_cpu)
target_include_directories(ingot_cpu SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
target_link_libraries(ingot_cpu
  PUBLIC ingot_ir
  PRIVATE ingot_schedule MLIR ${LLD_ELF} ${LLD_COMMON} LLVM ${ZSTD} ZLIB::ZLIB Threads::Threads)
