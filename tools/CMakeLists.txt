add_subdirectory(support)

add_executable(orkc orkc.c orkc/arguments.c orkc/driver.c orkc/progress.c)
target_link_libraries(orkc PRIVATE ork_compiler)

add_executable(ork-run ork_run.c)
target_link_libraries(ork-run PRIVATE ork_tool_support)

add_executable(ork-trace ork_trace.c)
target_link_libraries(ork-trace PRIVATE ork_replay)

add_executable(ork-selftest ork_selftest.c)
target_link_libraries(ork-selftest PRIVATE ork_selftest)
