# The part that the runtime uses too.
add_library(ork_registers OBJECT registers.c geometry.c task.c)

# Objects, so that the static libork-sim can hold them too.
add_library(ork_rules OBJECT names.c print.c register_file.c runs.c
  rules/common.c rules/convolution.c rules/dpu.c rules/sequence.c)

add_library(ork_npu STATIC $<TARGET_OBJECTS:ork_rules>)
target_link_libraries(ork_npu PUBLIC ork_registers m)

# Targets and the cost model serve the compiler alone, so a runtime-only build needs no libyaml.
if(NOT ORK_RUNTIME_ONLY)
  pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS targets/rk3588.yaml)
  file(READ targets/rk3588.yaml text HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" text "${text}")
  configure_file(targets/built_in.c.in built_in_target.c @ONLY)
  target_sources(ork_npu PRIVATE target.c target_settings.c cost.c ${CMAKE_CURRENT_BINARY_DIR}/built_in_target.c)
  target_link_libraries(ork_npu PUBLIC PkgConfig::YAML)
endif()

add_library(ork_machine_objects OBJECT
  sim/cbuf.c sim/conflicts.c sim/converter.c sim/convolution.c sim/dpu.c sim/dpu_streams.c sim/kernels_portable.c
  sim/machine.c sim/pooling.c sim/runner.c sim/standby.c sim/table.c)
# Whole language models run on the simulator, so its loops are vectorised in every kind of build.
target_compile_options(ork_machine_objects PRIVATE -O3 -fno-trapping-math)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  target_sources(ork_machine_objects PRIVATE sim/kernels_avx2.c sim/kernels_avx512.c)
  set_source_files_properties(sim/kernels_avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  set_source_files_properties(sim/kernels_avx512.c PROPERTIES COMPILE_OPTIONS "-mavx512f;-mavx512bw;-mavx512dq")
endif()
add_library(ork_machine STATIC $<TARGET_OBJECTS:ork_machine_objects>)
target_link_libraries(ork_machine PUBLIC ork_npu Threads::Threads)

if(NOT ORK_RUNTIME_ONLY)
  add_library(ork_traces STATIC trace/migrate.c trace/read.c trace/replay.c)
  target_link_libraries(ork_traces PUBLIC ork_machine PkgConfig::YAML)
  add_subdirectory(vnpu)
endif()
