pkg_check_modules(LIBDRM REQUIRED IMPORTED_TARGET libdrm)

add_library(ork_objects OBJECT
  arenas.c
  blob.c
  blob_choice.c
  blob_format_1.c
  blob_lanes.c
  blob_overlap.c
  blob_prefixes.c
  blob_records.c
  blob_steps.c
  blob_tasks.c
  device.c
  drivers/driver.c
  drivers/identify.c
  drivers/marks.c
  drivers/open.c
  drivers/rknpu.c
  drivers/rknpu_domains.c
  drivers/rocket.c
  drivers/rocket_open.c
  drivers/windows.c
  error.c
  host/append.c
  host/atoms.c
  host/attention.c
  host/attention_block.c
  host/attention_rows.c
  host/attention_softmax.c
  host/blocks.c
  host/call.c
  host/convert.c
  host/convert_int8.c
  host/copy.c
  host/cpus.c
  host/gather.c
  host/loops_columns.c
  host/loops_dequantise.c
  host/loops_quantise.c
  host/merge.c
  host/pack.c
  host/pool.c
  host/pooling.c
  host/reduce.c
  host/rows.c
  host/rows_check.c
  host/rows_copy.c
  host/rows_exact.c
  host/rows_hadamard.c
  host/rows_interpret.c
  host/rows_math.c
  host/rows_norm.c
  host/rows_pass.c
  host/rows_plan.c
  host/rows_rope.c
  host/rows_softmax.c
  host/rows_sum.c
  host/scan.c
  host/shares.c
  host/slots.c
  host/unpack.c
  host/view.c
  load.c
  memory_check.c
  mirror/allocate.c
  mirror/buffers.c
  mirror/copy.c
  mirror/flow.c
  mirror/in_place.c
  mirror/layout.c
  mirror/plan.c
  model.c
  prepare.c
  queue.c
  range_set.c
  record.c
  run.c
  sharing.c
  start.c
  state.c
  submit.c
  working_memory.c
)
target_link_libraries(ork_objects PRIVATE PkgConfig::LIBDRM)

# Both libraries hold these, since neither exports them.
set(common_objects $<TARGET_OBJECTS:ork_registers> $<TARGET_OBJECTS:ork_handoff>)
set(objects $<TARGET_OBJECTS:ork_objects> $<TARGET_OBJECTS:ork_trace_writer> ${common_objects})
# ork_static shows its insides to the commands and tests; cmake/Install.cmake makes the public libork.a from it.
add_library(ork_static STATIC ${objects})
add_library(ork_shared SHARED ${objects})
set_target_properties(ork_shared PROPERTIES OUTPUT_NAME ork VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_libraries(ork_static PUBLIC PkgConfig::LIBDRM Threads::Threads m)
target_link_libraries(ork_shared PRIVATE PkgConfig::LIBDRM Threads::Threads m)

# Apart, since the virtual kernel links it without the rest of libork.
add_library(ork_trace_writer OBJECT trace_regions.c trace_writer.c)

set(sim_sources sim_device.c $<TARGET_OBJECTS:ork_machine_objects> $<TARGET_OBJECTS:ork_rules>)
add_library(ork_sim_static STATIC ${sim_sources})
add_library(ork_sim_shared SHARED ${sim_sources} ${common_objects})
set_target_properties(ork_sim_shared PROPERTIES
  OUTPUT_NAME ork-sim VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_libraries(ork_sim_static PUBLIC ork_static)
target_link_libraries(ork_sim_shared PUBLIC ork_shared PRIVATE Threads::Threads m)

# The runtime has a size limit. Code that takes no time beside a run's routines and checksums is built small.
set_source_files_properties(arenas.c blob_choice.c blob_format_1.c blob_overlap.c blob_prefixes.c
  blob_records.c blob_steps.c blob_tasks.c device.c
  drivers/driver.c drivers/identify.c drivers/marks.c drivers/open.c drivers/rknpu.c drivers/rknpu_domains.c
  drivers/rocket.c drivers/rocket_open.c drivers/windows.c
  error.c host/blocks.c host/call.c host/cpus.c host/rows_check.c host/rows_plan.c
  mirror/allocate.c mirror/buffers.c mirror/copy.c mirror/flow.c mirror/in_place.c mirror/layout.c mirror/plan.c
  load.c memory_check.c model.c prepare.c queue.c range_set.c record.c run.c sharing.c start.c state.c submit.c
  trace_regions.c trace_writer.c working_memory.c
  PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-Os>)

# On AArch64, unwind tables would be an eighth of the library. Nothing throws through it, profilers can follow its frame
# pointers, and debuggers have .debug_frame.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$" AND NOT ORK_SANITIZE AND NOT ORK_SANITIZE_THREADS)
  foreach(part ork_objects ork_trace_writer ork_registers ork_handoff)
    target_compile_options(${part} PRIVATE "$<$<NOT:$<CONFIG:Debug>>:-fno-asynchronous-unwind-tables;-fno-unwind-tables>")
  endforeach()
endif()

# On AArch64 the shared library compiles all but the host's routines again, to optimise them for size as it is linked.
# The static libraries cannot: whoever links them would inherit that step.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$" AND CMAKE_C_COMPILER_ID STREQUAL GNU AND NOT ORK_SANITIZE
    AND NOT ORK_SANITIZE_THREADS AND NOT CMAKE_BUILD_TYPE STREQUAL Debug)
  set(no_tables -fno-asynchronous-unwind-tables -fno-unwind-tables)
  set(small_sources)
  foreach(part ork_objects ork_trace_writer ork_registers ork_handoff)
    get_target_property(folder ${part} SOURCE_DIR)
    get_target_property(sources ${part} SOURCES)
    list(FILTER sources EXCLUDE REGEX "^host/|^blob\\.c$")
    list(TRANSFORM sources PREPEND ${folder}/ REGEX "^[^/]")
    list(APPEND small_sources ${sources})
  endforeach()
  set_property(TARGET ork_shared PROPERTY SOURCES ${small_sources}
    "$<FILTER:$<TARGET_OBJECTS:ork_objects>,INCLUDE,ork_objects[.]dir/([^/]*/)?(host/|blob[.]c)>")
  add_dependencies(ork_shared ork_objects)
  target_compile_options(ork_shared PRIVATE -Os -flto ${no_tables})
  target_link_options(ork_shared PRIVATE -Os -flto -flto-partition=one ${no_tables} LINKER:-Bsymbolic-functions)
  # The usual remedy for an erratum of the Cortex-A53 adds a page or not, as the code happens to fall. This one is free.
  include(CheckLinkerFlag)
  check_linker_flag(C LINKER:--fix-cortex-a53-843419=adr ORK_LINKER_FIXES_WITH_ADR)
  if(ORK_LINKER_FIXES_WITH_ADR)
    target_link_options(ork_shared PRIVATE LINKER:--fix-cortex-a53-843419=adr)
  endif()
endif()
