ork_unit_test(device ork_static)
ork_unit_test(selftest_verdicts ork_selftest)

# Driven by e2e/test_devices.py, under the virtual kernel.
add_executable(device_client ${PROJECT_SOURCE_DIR}/tests/e2e/device_client.c)
target_link_libraries(device_client PRIVATE ork_static)
set_target_properties(device_client PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# Driven by e2e/test_drivers.py.
add_executable(application ${PROJECT_SOURCE_DIR}/tests/e2e/application.c)
target_link_libraries(application PRIVATE ork_sim_static)
set_target_properties(application PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# Driven by e2e/test_overlap.py and .ci/threads.
add_executable(overlap_client ${PROJECT_SOURCE_DIR}/tests/e2e/overlap_client.c)
target_link_libraries(overlap_client PRIVATE ork_sim_static)
set_target_properties(overlap_client PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# Driven by e2e/test_cache.py, under the virtual kernel.
add_executable(state_client ${PROJECT_SOURCE_DIR}/tests/e2e/state_client.c)
target_link_libraries(state_client PRIVATE ork_sim_static)
set_target_properties(state_client PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# Driven by e2e/test_streams.py and .ci/threads.
add_executable(streams_client ${PROJECT_SOURCE_DIR}/tests/e2e/streams_client.c)
target_link_libraries(streams_client PRIVATE ork_sim_static)
target_link_options(streams_client PRIVATE LINKER:--wrap=npu_sim_run_submit,--wrap=ioctl,--wrap=drmIoctl)
set_target_properties(streams_client PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
