add_library(ork_import STATIC
  from_folder.c
  from_gguf.c
  import.c
  model.c
  write_source.c
)
target_link_libraries(ork_import PUBLIC ork_frontend)
