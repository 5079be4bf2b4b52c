ork_unit_test(pool ork_base)
ork_unit_test(json ork_base)
ork_unit_test(compiler ork_compiler_shared ork_sim_shared ork_shared)
ork_unit_test(compiler_graphs ork_compiler_shared ork_sim_shared ork_shared)
ork_unit_test(cache ork_compiler_shared ork_sim_shared ork_shared m)
ork_unit_test(released_headers ork_sim_shared ork_shared m ${CMAKE_DL_LIBS})

# Driven by e2e/test_library.py.
function(ork_library_client name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

ork_library_client(vary_surroundings e2e/vary_surroundings.c e2e/whole_compile.c)
target_link_libraries(vary_surroundings PRIVATE ork_compiler_shared Threads::Threads m)

ork_library_client(fail_allocations e2e/fail_allocations.c e2e/whole_compile.c)
# With a pool that calls malloc for every request, so that each place that uses a pool fails too.
ork_library_client(fail_pool_requests e2e/fail_allocations.c e2e/whole_compile.c ${PROJECT_SOURCE_DIR}/base/pool.c)
target_compile_definitions(fail_pool_requests PRIVATE ORK_POOL_SHARES_NO_BLOCKS)
foreach(name fail_allocations fail_pool_requests)
  target_link_libraries(${name} PRIVATE ork_compiler_static)
  target_link_options(${name} PRIVATE LINKER:--wrap=mmap64,--wrap=munmap)
endforeach()

# orkc links with the shared library too, so it uses nothing that another client could not.
ork_library_client(orkc_on_shared_library ${PROJECT_SOURCE_DIR}/tools/orkc.c)
target_link_libraries(orkc_on_shared_library PRIVATE ork_compile_command ork_compiler_shared)
