add_library(sim_rig STATIC ${CMAKE_CURRENT_LIST_DIR}/sim_rig.c)
target_link_libraries(sim_rig PUBLIC ork_machine)

ork_unit_test(task sim_rig)
ork_unit_test(rules sim_rig)
ork_unit_test(machine sim_rig)
ork_unit_test(dpu sim_rig)
ork_unit_test(windows sim_rig)
ork_unit_test(spatial_tasks sim_rig)
ork_unit_test(spatial_rules sim_rig)
ork_unit_test(sim_device sim_rig ork_sim_static)
ork_fuzz_target(simulator sim_rig)

add_library(rk3576_rig STATIC ${CMAKE_CURRENT_LIST_DIR}/rk3576_rig.c)
target_link_libraries(rk3576_rig PUBLIC ork_machine)
# Most of the tests' layers leave out their last members.
target_compile_options(rk3576_rig PUBLIC -Wno-missing-field-initializers)

ork_unit_test(rk3576_sim rk3576_rig)
ork_unit_test(rk3576_rules rk3576_rig)
ork_unit_test(rk3576_maps rk3576_rig ork_backend)
ork_unit_test(rk3576_traces rk3576_rig ork_replay)
ork_fuzz_target(rk3576 rk3576_rig)
