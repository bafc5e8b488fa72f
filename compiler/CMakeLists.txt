add_subdirectory(files)
add_subdirectory(import)
add_subdirectory(artifact)
