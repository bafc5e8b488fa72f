find_package(Threads REQUIRED)

# It is built for the machine at hand, so only on request.
add_executable(ingot_fma_peak EXCLUDE_FROM_ALL fma_peak.cpp)
target_compile_options(ingot_fma_peak PRIVATE -O2 -march=native -ffp-contract=fast)
target_link_libraries(ingot_fma_peak PRIVATE Threads::Threads)

add_executable(ingot_read_peak EXCLUDE_FROM_ALL read_peak.cpp)
target_compile_options(ingot_read_peak PRIVATE -O2 -march=native)
target_link_libraries(ingot_read_peak PRIVATE Threads::Threads)
