# Debian's CMake package for libzip demands command-line tools that the library does not install.
find_path(LIBZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(LIBZIP_LIBRARY zip REQUIRED)

ingot_add_library(ingot_files)
target_include_directories(ingot_files SYSTEM PRIVATE ${LIBZIP_INCLUDE_DIR})
target_link_libraries(ingot_files PUBLIC ingot_ir PRIVATE ingot_runtime_static ${LIBZIP_LIBRARY})
