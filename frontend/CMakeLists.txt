add_subdirectory(weights)
add_subdirectory(vocabulary)
add_subdirectory(lang)
add_subdirectory(models)
