add_library(ork_base STATIC
  diag.c
  guard.c
  map.c
  pool.c
)

# Apart, since npu/ uses it without the pool and the diagnostics.
add_library(ork_spelling STATIC spelling.c)
target_link_libraries(ork_base PUBLIC ork_spelling m)
