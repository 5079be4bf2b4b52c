add_library(ork_vocabulary STATIC
  companions.c
  dialects.c
  draft.c
  files.c
  gguf_keys.c
  json_steps.c
  patterns.c
  tokenise.c
  tokenizer_json.c
  vocabulary.c
)
target_link_libraries(ork_vocabulary PUBLIC ork_weights ork_text_static)
