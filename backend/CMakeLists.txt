pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

# Apart, since the passes ask which forms are recorded.
add_library(ork_forms STATIC rk3588/forms.c)
target_link_libraries(ork_forms PUBLIC ork_npu)

add_library(ork_backend STATIC
  blob/blob_writer.c
  blob/constants.c
  blob/image.c
  blob/image_host.c
  blob/image_tasks.c
  blob/pack.c
  inspect/describe.c
  inspect/listing.c
  inspect/listing_host.c
  inspect/plot.c
  inspect/report.c
  inspect/report_text.c
  inspect/timeline.c
  rk3588/emit.c
  rk3588/emit_output.c
  rk3588/emit_product.c
  rk3588/emit_stages.c
)
target_link_libraries(ork_backend PUBLIC ork_passes PkgConfig::JANSSON Threads::Threads)
# Every weight goes through these loops, which vectorise only at this level.
set_source_files_properties(blob/pack.c PROPERTIES COMPILE_OPTIONS -O3)
