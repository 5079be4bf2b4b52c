add_executable(orkc orkc.c)
target_link_libraries(orkc PRIVATE ork_compile_command ork_compiler_static)

add_executable(ork-run ork_run.c)
target_link_libraries(ork-run PRIVATE ork_run_command)

add_executable(ork-generate ork_generate.c)
target_link_libraries(ork-generate PRIVATE ork_generate_command)
# Its name in release 0.1.0.
add_custom_target(generate ALL
  COMMAND ${CMAKE_COMMAND} -E create_symlink ork-generate $<TARGET_FILE_DIR:ork-generate>/generate)
add_dependencies(generate ork-generate)

add_executable(ork-trace ork_trace.c)
target_link_libraries(ork-trace PRIVATE ork_replay)

add_executable(ork-selftest ork_selftest.c)
target_link_libraries(ork-selftest PRIVATE ork_selftest)
