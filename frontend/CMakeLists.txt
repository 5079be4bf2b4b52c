add_subdirectory(weights)
