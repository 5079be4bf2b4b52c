add_library(ork_passes STATIC
  arena.c assign.c bound.c fuse.c fuse_host.c host_work.c kernel_rows.c ladder.c lanes.c layout.c
  lower.c lower_attention.c lower_moves.c lower_npu.c lower_rows.c lower_values.c offsets.c order.c passes.c
  place.c place_attention.c quantise.c recycle.c requantise.c simplify.c sweeps.c tables.c tile.c tile_options.c walk.c
  waves.c window.c
)
target_link_libraries(ork_passes PUBLIC ork_forms ork_ir ork_npu)
# Every weight goes through these loops, which vectorise only at this level.
set_source_files_properties(kernel_rows.c PROPERTIES COMPILE_OPTIONS -O3)
