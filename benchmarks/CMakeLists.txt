
add_executable(price_plan price_plan.c)
target_link_libraries(price_plan PRIVATE ork_npu)
add_executable(price_trace price_trace.c)
target_link_libraries(price_trace PRIVATE ork_traces)
set_target_properties(price_plan price_trace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)

add_library(ork_host_bench STATIC host_bench.c ../tests/unit/host_builder.c)
target_link_libraries(ork_host_bench PUBLIC ork_static)
foreach(name host_kernels host_probes host_steps)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE ork_host_bench)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)
endforeach()

if(TARGET ork_runtime_fixtures)
  add_executable(submit_cost submit_cost.c)
  target_link_libraries(submit_cost PRIVATE ork_runtime_fixtures)
  set_target_properties(submit_cost PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)
endif()

add_executable(simulator simulator.c ../tests/unit/sim_rig.c)
target_link_libraries(simulator PRIVATE ork_machine)
set_target_properties(simulator PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)
