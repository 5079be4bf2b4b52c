pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

# Apart, since the passes ask which forms are recorded.
add_library(ork_forms STATIC forms.c)
target_link_libraries(ork_forms PUBLIC ork_npu)

add_library(ork_backend STATIC
  blob_writer.c compile.c constants.c describe.c emit.c emit_output.c emit_product.c emit_stages.c
  image.c image_host.c image_tasks.c listing.c listing_host.c pack.c plot.c report.c report_text.c timeline.c
)
target_link_libraries(ork_backend PUBLIC ork_passes PkgConfig::JANSSON Threads::Threads)
# Every weight goes through these loops, which vectorise only at this level.
set_source_files_properties(pack.c PROPERTIES COMPILE_OPTIONS -O3)
