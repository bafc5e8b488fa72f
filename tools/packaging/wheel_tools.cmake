# Gives a wheel the release preset's tools and flags where they are installed and no compiler was chosen. The
# wheel is then the tested build, and after `tools/dev build` most of it comes from ccache.
find_program(INGOT_CLANG clang-22)
find_program(INGOT_CLANGXX clang++-22)
if(INGOT_CLANG AND INGOT_CLANGXX AND NOT CMAKE_CXX_COMPILER AND NOT INGOT_OWN_COMPILER)
  set(CMAKE_C_COMPILER ${INGOT_CLANG} CACHE FILEPATH "")
  set(CMAKE_CXX_COMPILER ${INGOT_CLANGXX} CACHE FILEPATH "")
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "")
  foreach(kind EXE MODULE SHARED)
    set(CMAKE_${kind}_LINKER_FLAGS -fuse-ld=lld CACHE STRING "")
  endforeach()
endif()

find_program(INGOT_CCACHE ccache)
if(INGOT_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${CMAKE_SOURCE_DIR} CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1
    CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_PCH_EXTSUM=1 ${INGOT_CCACHE})
endif()
