add_library(ork_ir STATIC
  pool.c
)
target_link_libraries(ork_ir PUBLIC m)
