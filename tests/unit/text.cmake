ork_unit_test(sampler ork_text_shared ork_shared m)
ork_unit_test(draft ork_compiler_shared ork_text_shared ork_sim_shared ork_shared m)
ork_unit_test(few_rows ork_compiler_shared ork_sim_shared ork_shared)
ork_unit_test(session ork_compiler_shared ork_text_shared ork_sim_shared ork_shared m)

ork_unit_test(vocabulary ork_vocabulary)
foreach(call malloc calloc reallocarray)
  target_link_options(test_vocabulary PRIVATE LINKER:--wrap=${call})
endforeach()

ork_fuzz_target(vocabulary ork_text_static)
ork_fuzz_target(tokenizer_file ork_vocabulary)
