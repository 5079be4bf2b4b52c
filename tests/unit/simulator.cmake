add_library(sim_rig STATIC ${CMAKE_CURRENT_LIST_DIR}/sim_rig.c)
target_link_libraries(sim_rig PUBLIC ork_machine)

ork_unit_test(task sim_rig)
# The longest test starts first, so that the others run beside it.
set_tests_properties(unit.task PROPERTIES COST 100)
ork_unit_test(rules sim_rig)
ork_unit_test(machine sim_rig)
ork_unit_test(dpu sim_rig)
ork_unit_test(windows sim_rig)
ork_unit_test(sim_device sim_rig ork_sim_static)
ork_fuzz_target(simulator sim_rig)
