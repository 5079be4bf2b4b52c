add_library(ork_traces STATIC trace/chips.c trace/contents.c trace/migrate.c trace/read.c
  trace/relocate.c trace/simulate.c trace/rk3588/chip.c trace/rk3588/relocate.c)
target_sources(ork_traces PRIVATE trace/rk3576/chip.c)
target_link_libraries(ork_traces PUBLIC ork_machine PkgConfig::YAML)

add_library(ork_device_choice STATIC device_choice.c)
target_link_libraries(ork_device_choice PUBLIC ork_process ork_sim_static)

add_library(ork_run_command STATIC run/npy_writer.c run/report.c run/run.c)
target_link_libraries(ork_run_command PUBLIC ork_device_choice ork_tensors)

add_library(ork_generate_command STATIC generate/generate.c generate/prompt.c)
target_link_libraries(ork_generate_command PUBLIC ork_device_choice ork_vocabulary)

add_library(ork_replay STATIC trace/commands.c trace/diff.c trace/listing.c trace/on_device.c trace/verdicts.c)
target_link_libraries(ork_replay PUBLIC ork_device_choice ork_traces)

add_library(ork_selftest STATIC
  selftest/case_trace.c selftest/chips.c selftest/command.c selftest/measure_host.c selftest/measure_syncs.c
  selftest/report.c selftest/tuning.c selftest/verdict.c
  selftest/rk3576/board.c selftest/rk3576/build.c selftest/rk3576/cases.c selftest/rk3576/measure.c
  selftest/rk3576/run.c
  selftest/rk3588/build.c selftest/rk3588/case_trace.c selftest/rk3588/cases.c selftest/rk3588/measure.c
  selftest/rk3588/run.c selftest/rk3588/spatial_build.c selftest/rk3588/spatial_cases.c)
target_link_libraries(ork_selftest PUBLIC ork_replay ork_compiler)

add_subdirectory(vnpu)
