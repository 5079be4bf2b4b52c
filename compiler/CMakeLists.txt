add_library(ork_compiler STATIC
  compile.c
  verify/compare.c
  verify/probes.c
  verify/runs.c
  verify/text.c
  verify/verdict.c
  verify/verify.c
)
target_link_libraries(ork_compiler PUBLIC ork_backend ork_frontend ork_import ork_tool_support)
