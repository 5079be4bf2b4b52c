find_package(ZLIB REQUIRED)

add_library(ork_weights STATIC
  blocks.c
  checkpoint.c
  gguf.c
  mapping.c
  npy.c
  npz.c
  recognise.c
  safetensors.c
  scalars.c
  stored.c
  weights.c
  zero_tail.c
)
target_link_libraries(ork_weights PUBLIC ork_ir PRIVATE ZLIB::ZLIB)
# Every weight of a model passes through these loops, and they are vectorised only with both flags.
set_source_files_properties(blocks.c scalars.c stored.c PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
