
add_executable(price_plan price_plan.c)
target_link_libraries(price_plan PRIVATE ork_npu)
set_target_properties(price_plan PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)
