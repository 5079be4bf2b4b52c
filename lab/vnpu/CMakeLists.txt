pkg_check_modules(LIBDRM REQUIRED IMPORTED_TARGET libdrm)

add_library(ork_vnpu MODULE
  cache.c commands.c drm.c file.c folder.c interpose_files.c interpose_folders.c interpose_machine.c
  interpose_status.c kernel.c machine.c memory.c nodes.c record.c report.c rknpu.c rknpu_domains.c
  rknpu_submit.c rocket.c rocket_buffers.c rocket_series.c settings.c submission.c windows.c
  chips.c rk3576/chip.c rk3576/contract.c rk3588/chip.c rk3588/contract.c
  $<TARGET_OBJECTS:ork_trace_writer>
)
set_target_properties(ork_vnpu PROPERTIES OUTPUT_NAME ork-vnpu)
# Only libdrm's headers: the program may bring its own copy of the library.
target_include_directories(ork_vnpu SYSTEM PRIVATE ${LIBDRM_INCLUDE_DIRS})
target_link_libraries(ork_vnpu PRIVATE ork_machine ork_npu Threads::Threads ${CMAKE_DL_LIBS})
