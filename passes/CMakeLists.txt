add_library(ork_passes STATIC
  graph/bound.c
  graph/kernel_rows.c
  graph/quantise.c
  graph/requantise.c
  graph/rewrite.c
  graph/simplify.c
  graph/window.c
  passes.c
  schedule/arena.c
  schedule/assign.c
  schedule/fuse.c
  schedule/fuse_host.c
  schedule/host_work.c
  schedule/ladder.c
  schedule/lanes.c
  schedule/layout.c
  schedule/lower.c
  schedule/lower_attention.c
  schedule/lower_moves.c
  schedule/lower_npu.c
  schedule/lower_rows.c
  schedule/lower_values.c
  schedule/offsets.c
  schedule/order.c
  schedule/place.c
  schedule/place_attention.c
  schedule/recycle.c
  schedule/sweeps.c
  schedule/tables.c
  schedule/tile.c
  schedule/tile_options.c
  schedule/walk.c
  schedule/waves.c
)
target_link_libraries(ork_passes PUBLIC ork_forms ork_ir ork_npu)
# Every weight goes through these loops, which vectorise only at this level.
set_source_files_properties(graph/kernel_rows.c PROPERTIES COMPILE_OPTIONS -O3)
