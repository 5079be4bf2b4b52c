add_subdirectory(weights)
add_subdirectory(lang)
add_subdirectory(models)
