add_executable(ffn_app ffn_app.c)
target_link_libraries(ffn_app PRIVATE ork_sim_static)
if(NOT CMAKE_CROSSCOMPILING AND CMAKE_VERSION VERSION_GREATER_EQUAL 3.20)
  ork_add_blob(ffn SOURCE ffn.ork)
endif()

add_subdirectory(generate)
