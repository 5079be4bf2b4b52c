add_library(ork_ir STATIC
  data.c
  diag.c
  graph.c
  graph_print.c
  graph_verify.c
  pool.c
  reference.c
  reference_product.c
  reference_quantise.c
  reference_rows.c
  schedule.c
  schedule_names.c
  schedule_print.c
  schedule_verify.c
  shape.c
)
target_link_libraries(ork_ir PUBLIC m)
# Its inner loop is unrolled into vector registers only at this level.
set_source_files_properties(reference_product.c reference_quantise.c reference_rows.c PROPERTIES COMPILE_OPTIONS -O3)
