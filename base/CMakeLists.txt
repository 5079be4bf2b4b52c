pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)

add_library(ork_base STATIC
  diag.c
  guard.c
  json.c
  json_read.c
  json_settings.c
  map.c
  named_file.c
  pool.c
  system.c
)

# Apart, since npu/ uses it without the pool and the diagnostics.
add_library(ork_spelling STATIC spelling.c)
target_link_libraries(ork_base PUBLIC ork_spelling PkgConfig::JANSSON m)

# What the commands share. It prints and handles signals, so no library links it.
add_library(ork_process STATIC output_file.c process.c)
target_link_libraries(ork_process PUBLIC ork_base)
