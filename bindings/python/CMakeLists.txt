# The Python package holds the shared libraries, and the public headers from which it learns their interface.
set(libraries ork_shared ork_sim_shared ork_text_shared ork_compiler_shared)
file(GLOB headers ${PROJECT_SOURCE_DIR}/runtime/include/ork/*.h ${PROJECT_SOURCE_DIR}/compiler/include/ork/*.h)

if(SKBUILD)
  # A wheel cannot hold links, so each library's file has the name by which the others load it.
  set_target_properties(${libraries} PROPERTIES VERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH $ORIGIN)
  install(TARGETS ${libraries} LIBRARY DESTINATION ork/lib NAMELINK_SKIP)
  install(FILES ${headers} DESTINATION ork/include)
  install(TARGETS orkc ork-generate ork-run ork-selftest DESTINATION ${SKBUILD_SCRIPTS_DIR})
  return()
endif()

# The same layout in links, so that PYTHONPATH=build/python imports the sources as they are being edited.
set(package ${PROJECT_BINARY_DIR}/python/ork)
file(REMOVE_RECURSE ${package})
file(MAKE_DIRECTORY ${package}/include)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${package}/lib SYMBOLIC)
foreach(header ${headers})
  get_filename_component(name ${header} NAME)
  file(CREATE_LINK ${header} ${package}/include/${name} SYMBOLIC)
endforeach()
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/ork ork/*)
foreach(source ${sources})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/ork/${source} ${package}/${source} SYMBOLIC)
endforeach()
