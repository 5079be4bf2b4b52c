add_library(ork_tool_support STATIC
  output_file.c
  tensor_io.c
)
target_link_libraries(ork_tool_support PUBLIC ork_weights ork_static)
