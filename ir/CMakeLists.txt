add_library(ork_ir STATIC
  data.c
  diag.c
  graph.c
  graph_print.c
  graph_verify.c
  pool.c
  shape.c
)
target_link_libraries(ork_ir PUBLIC m)
