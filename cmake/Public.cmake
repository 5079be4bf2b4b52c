# What an application's build sees after add_subdirectory or FetchContent: the same names as after find_package.

# A library's headers are in the include/ of each further folder.
function(ork_publish target name)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  get_target_property(type ${target} TYPE)
  if(type STREQUAL EXECUTABLE)
    add_executable(ork::${name} ALIAS ${target})
  else()
    add_library(ork::${name} ALIAS ${target})
    foreach(folder ${ARGN})
      target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${folder}/include>)
    endforeach()
  endif()
endfunction()

ork_publish(ork_shared ork runtime)
ork_publish(ork_sim_shared sim runtime)
if(NOT ORK_RUNTIME_ONLY)
  ork_publish(ork_compiler_shared compiler compiler runtime)
  ork_publish(orkc orkc)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/AddBlob.cmake)
