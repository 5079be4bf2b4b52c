add_library(ork_passes STATIC
  graph/bound.c
  graph/quantise.c
  graph/rewrite.c
  graph/saturation.c
  graph/simplify.c
  passes.c
  schedule/arena/arena.c
  schedule/arena/live_ranges.c
  schedule/arena/offsets.c
  schedule/assign/assign.c
  schedule/assign/lanes.c
  schedule/buckets.c
  schedule/fuse/epilogues.c
  schedule/fuse/fuse.c
  schedule/fuse/join_rows.c
  schedule/fuse/rows.c
  schedule/layout.c
  schedule/lower/attention.c
  schedule/lower/lower.c
  schedule/lower/moves.c
  schedule/lower/npu.c
  schedule/lower/rows.c
  schedule/lower/staging.c
  schedule/lower/values.c
  schedule/place/attention.c
  schedule/place/elementwise.c
  schedule/place/estimates.c
  schedule/place/place.c
  schedule/tasks/price.c
  schedule/tasks/submits.c
  schedule/tasks/sweeps.c
  schedule/tasks/walk.c
  schedule/tile/cores.c
  schedule/tile/heights.c
  schedule/tile/options.c
  schedule/tile/search.c
  schedule/tile/tile.c
  slices.c
  window.c
)
target_link_libraries(ork_passes PUBLIC ork_ir)
# Every int4 weight goes through its loop, which vectorises only at this level.
set_source_files_properties(graph/saturation.c PROPERTIES COMPILE_OPTIONS -O3)
