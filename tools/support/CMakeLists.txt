add_library(ork_tool_support STATIC
  device_choice.c
  id_inputs.c
  output_file.c
  process.c
  run_report.c
  tensor_io.c
)
target_link_libraries(ork_tool_support PUBLIC ork_weights ork_sim_static)
