add_library(ork_base STATIC
  diag.c
  map.c
  pool.c
)
