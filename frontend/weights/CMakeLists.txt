find_package(ZLIB REQUIRED)

add_library(ork_weights STATIC
  adapter.c
  adapter_config.c
  blocks.c
  checkpoint.c
  derived.c
  folder.c
  gguf.c
  gguf_parts.c
  levels.c
  mapping.c
  npy.c
  npz.c
  quantised.c
  recognise.c
  safetensors.c
  scalars.c
  scheme.c
  stored.c
  usage.c
  weights.c
  zero_tail.c
)
target_link_libraries(ork_weights PUBLIC ork_ir PRIVATE ZLIB::ZLIB)
# Every weight of a model passes through these loops, and they are vectorised only with both flags.
set_source_files_properties(adapter.c blocks.c levels.c scalars.c stored.c
  PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
