add_subdirectory(support)

add_library(ork_replay STATIC trace/on_device.c)
target_link_libraries(ork_replay PUBLIC ork_tool_support ork_traces)

add_executable(ork-trace ork_trace.c trace/listing.c trace/verdicts.c)
target_link_libraries(ork-trace PRIVATE ork_replay)

add_executable(ork-run ork_run.c)
target_link_libraries(ork-run PRIVATE ork_tool_support)

add_executable(orkc orkc.c orkc/arguments.c orkc/driver.c orkc/progress.c
  orkc/verify/compare.c orkc/verify/probes.c orkc/verify/runs.c orkc/verify/text.c orkc/verify/verdict.c
  orkc/verify/verify.c)
target_link_libraries(orkc PRIVATE ork_backend ork_frontend ork_import ork_tool_support)

add_library(ork_selftest STATIC
  selftest/build.c selftest/cases.c selftest/measure.c selftest/measure_host.c selftest/run.c selftest/tuning.c)
target_link_libraries(ork_selftest PUBLIC ork_replay ork_backend ork_frontend)

add_executable(ork-selftest ork_selftest.c)
target_link_libraries(ork-selftest PRIVATE ork_selftest)
