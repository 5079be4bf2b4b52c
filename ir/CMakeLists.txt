add_library(ork_ir STATIC
  graph/builder.c
  graph/data.c
  graph/graph.c
  graph/ops.c
  graph/print.c
  graph/range.c
  graph/refusal.c
  graph/rules.c
  graph/verify.c
  graph/reference.c
  graph/reference_product.c
  graph/reference_quantise.c
  graph/reference_rows.c
  schedule/schedule.c
  schedule/names.c
  schedule/print.c
  schedule/verify.c
  graph/shape.c
)
target_link_libraries(ork_ir PUBLIC ork_base m)
# Its inner loop is unrolled into vector registers only at this level.
set_source_files_properties(graph/reference_product.c graph/reference_quantise.c graph/reference_rows.c PROPERTIES COMPILE_OPTIONS -O3)
