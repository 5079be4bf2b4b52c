ork_unit_test(target ork_npu)
ork_unit_test(target_memory ork_npu)
ork_unit_test(cost ork_npu)
ork_fuzz_target(target ork_npu)
