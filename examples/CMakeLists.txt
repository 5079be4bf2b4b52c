add_executable(ffn_app ffn_app.c)
target_link_libraries(ffn_app PRIVATE ork_sim_static)

add_subdirectory(generate)
