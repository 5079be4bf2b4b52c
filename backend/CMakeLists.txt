pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

add_library(ork_backend STATIC
  blob/blob_writer.c
  blob/constants.c
  blob/image.c
  blob/image_host.c
  blob/image_states.c
  blob/image_tasks.c
  blob/pack.c
  chips.c
  common/curves.c
  common/int8_filters.c
  common/int8_tables.c
  common/packed_weights.c
  common/requantise.c
  common/scaling.c
  common/table_loads.c
  common/task_check.c
  inspect/describe.c
  inspect/folds.c
  inspect/labels.c
  inspect/listing.c
  inspect/listing_host.c
  inspect/network.c
  inspect/plot.c
  inspect/plot_shapes.c
  inspect/plot_tracks.c
  inspect/profile.c
  inspect/prompts.c
  inspect/report.c
  inspect/report_screen.c
  inspect/report_text.c
  inspect/summary.c
  inspect/summary_advice.c
  rk3588/chip.c
  rk3588/emit.c
  rk3588/emit_convolution.c
  rk3588/emit_lane.c
  rk3588/emit_output.c
  rk3588/emit_product.c
  rk3588/emit_stages.c
  rk3588/float_tables.c
  rk3588/forms.c
  rk3588/fusion.c
  rk3588/jobs.c
  rk3588/join.c
  rk3588/layouts.c
  rk3588/requantise.c
  rk3588/spatial/emit_pool.c
  rk3588/spatial/emit_window.c
  rk3588/spatial/filters.c
  rk3588/spatial/float_curves.c
  rk3588/spatial/int8_stages.c
  rk3588/spatial/rules.c
  rk3588/spatial/sizes.c
  rk3588/spatial/stacking.c
  rk3588/spatial/stages.c
  rk3588/spatial/windows.c
  rk3576/chip.c
  rk3576/emit_lane.c
  rk3576/jobs.c
  rk3576/products.c
  rk3576/requantise.c
  rk3576/spatial/filters.c
  rk3576/spatial/rules.c
  rk3576/spatial/sizes.c
  rk3576/spatial/stages.c
  rk3576/spatial/sums.c
  rk3576/spatial/tasks.c
  rk3576/task_form.c
)
target_link_libraries(ork_backend PUBLIC ork_passes PkgConfig::JANSSON Threads::Threads)
# Every weight goes through these loops, which vectorise only at this level.
set_source_files_properties(blob/pack.c common/int8_filters.c common/packed_weights.c common/requantise.c
  rk3588/requantise.c PROPERTIES COMPILE_OPTIONS -O3)
