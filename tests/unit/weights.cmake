ork_unit_test(data ork_ir)
ork_unit_test(formats ork_weights)
ork_unit_test(output_file ork_process)

foreach(reader gguf npy npz safetensors)
  ork_fuzz_target(${reader} ork_weights)
endforeach()
ork_fuzz_target(import ork_import)
