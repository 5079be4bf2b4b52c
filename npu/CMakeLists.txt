# The part that the runtime uses too.
set(rk3576_for_runtime rk3576/encode.c rk3576/form.c rk3576/lists.c rk3576/recognise.c rk3576/registers.c
  rk3576/bounds.c rk3576/isa.c rk3576/sentinel.c)
add_library(ork_registers OBJECT isa.c region.c words.c
  rk3588/bounds.c rk3588/geometry.c rk3588/isa.c rk3588/registers.c rk3588/sentinel.c rk3588/task.c
  ${rk3576_for_runtime})
# The runtime has a size limit, and these take little time.
set_source_files_properties(rk3588/bounds.c rk3588/geometry.c rk3588/isa.c rk3588/sentinel.c
  ${rk3576_for_runtime} PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-Os>)
add_library(ork_handoff OBJECT ${PROJECT_SOURCE_DIR}/base/handoff.c)

# Objects, so that the static libork-sim can hold them too.
add_library(ork_rules OBJECT extent.c finding.c listing.c
  rk3588/names.c rk3588/print.c rk3588/register_file.c rk3588/runs.c rk3588/summary.c
  rk3588/rules/common.c rk3588/rules/convolution.c rk3588/rules/dpu.c rk3588/rules/pooling.c
  rk3588/rules/sequence.c rk3588/rules/window.c
  rk3576/geometry.c rk3576/names.c rk3576/print.c rk3576/task.c
  rk3576/rules/checker.c rk3576/rules/convolution.c rk3576/rules/known_values.c rk3576/rules/memory.c
  rk3576/rules/modelled.c rk3576/rules/pool.c rk3576/rules/sizes.c rk3576/rules/whole_form.c)

add_library(ork_npu STATIC $<TARGET_OBJECTS:ork_rules>)
target_link_libraries(ork_npu PUBLIC ork_registers m)

# Targets and the cost model serve the compiler alone, so a runtime-only build needs no libyaml.
if(NOT ORK_RUNTIME_ONLY)
  pkg_check_modules(YAML REQUIRED IMPORTED_TARGET GLOBAL yaml-0.1)
  target_sources(ork_npu PRIVATE chips.c cost.c host_cycles.c overlap.c target.c target_name.c target_refused.c)
  foreach(chip rk3588 rk3576)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${chip}/${chip}.yaml)
    file(READ ${chip}/${chip}.yaml text HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" text "${text}")
    configure_file(target_text.c.in ${chip}/target_text.c @ONLY)
    target_sources(ork_npu PRIVATE ${chip}/target.c ${chip}/work.c ${CMAKE_CURRENT_BINARY_DIR}/${chip}/target_text.c)
  endforeach()
  target_link_libraries(ork_npu PUBLIC ork_spelling PkgConfig::YAML)
endif()

add_library(ork_machine_objects OBJECT
  rk3576/sim/depthwise.c
  rk3576/sim/dpu.c
  rk3576/sim/pool.c
  rk3576/sim/product.c
  rk3576/sim/simulator.c
  rk3588/sim/cbuf.c
  rk3588/sim/converter.c
  rk3588/sim/convolution.c
  rk3588/sim/depthwise.c
  rk3588/sim/dpu.c
  rk3588/sim/dpu_streams.c
  rk3588/sim/pooling.c
  rk3588/sim/simulator.c
  rk3588/sim/table.c
  rk3588/sim/upsampling.c
  sim/conflicts.c
  sim/loops_portable.c
  sim/machine.c
  sim/runner.c
  sim/submit.c
  simulator.c
)
# Whole language models run on the simulator, so its loops are vectorised in every kind of build.
target_compile_options(ork_machine_objects PRIVATE -O3 -fno-trapping-math)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  target_sources(ork_machine_objects PRIVATE sim/loops_avx2.c sim/loops_avx512.c)
  set_source_files_properties(sim/loops_avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  set_source_files_properties(sim/loops_avx512.c
    PROPERTIES COMPILE_OPTIONS "-mavx512f;-mavx512bw;-mavx512dq")
  # Checks make these many times slower. The portable loops have the same source and keep them, as do the fuzzers'.
  if(ORK_SANITIZE AND NOT ORK_FUZZ)
    set_property(SOURCE sim/loops_avx2.c sim/loops_avx512.c APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=all)
  endif()
endif()
add_library(ork_machine STATIC $<TARGET_OBJECTS:ork_machine_objects> $<TARGET_OBJECTS:ork_handoff>)
target_link_libraries(ork_machine PUBLIC ork_npu Threads::Threads)
