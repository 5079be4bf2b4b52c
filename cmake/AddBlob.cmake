# ork_add_blob(NAME SOURCE file [OUTPUT file] [WEIGHTS path] [DEFINES NAME=VALUE...] [OPTIONS flag...])
#
# Adds the target NAME, built by default, which compiles SOURCE into OUTPUT (NAME.bin in the current build folder).
# It runs again when the source, a weight file or the compiler changes. The target's property ORK_BLOB is the
# blob's path. ORK_COMPILER, if set, names the orkc to run.

cmake_policy(PUSH)
if(POLICY CMP0116)
  cmake_policy(SET CMP0116 NEW) # Lets a depfile hold absolute paths.
endif()

function(ork_add_blob name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SOURCE;OUTPUT;WEIGHTS" "DEFINES;OPTIONS")
  if(NOT arg_SOURCE OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR
      "usage: ork_add_blob(NAME SOURCE file [OUTPUT file] [WEIGHTS path] [DEFINES NAME=VALUE...] [OPTIONS flag...])")
  endif()
  if(CMAKE_VERSION VERSION_LESS 3.20)
    message(FATAL_ERROR "ork_add_blob needs CMake 3.20 or later")
  endif()

  if(TARGET ork::orkc AND NOT ORK_COMPILER AND NOT CMAKE_CROSSCOMPILING)
    set(compiler $<TARGET_FILE:ork::orkc>)
  else()
    find_program(ORK_COMPILER orkc NO_CMAKE_FIND_ROOT_PATH NO_CMAKE_PATH DOC "An orkc that runs on this machine")
    if(NOT ORK_COMPILER)
      message(FATAL_ERROR "ork_add_blob needs an orkc that runs on this machine: put it on PATH or set ORK_COMPILER")
    endif()
    set(compiler ${ORK_COMPILER})
  endif()

  if(NOT arg_OUTPUT)
    set(arg_OUTPUT ${name}.bin)
  endif()
  get_filename_component(source ${arg_SOURCE} ABSOLUTE)
  get_filename_component(output ${arg_OUTPUT} ABSOLUTE BASE_DIR ${CMAKE_CURRENT_BINARY_DIR})
  get_filename_component(folder ${output} DIRECTORY)
  set(flags ${arg_OPTIONS})
  foreach(definition IN LISTS arg_DEFINES)
    list(APPEND flags -D ${definition})
  endforeach()
  if(arg_WEIGHTS)
    get_filename_component(weights ${arg_WEIGHTS} ABSOLUTE)
    list(APPEND flags --weights ${weights})
  endif()

  add_custom_command(OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
    COMMAND ${compiler} ${source} -o ${output} --depfile ${output}.d ${flags}
    DEPENDS ${compiler} ${source}
    DEPFILE ${output}.d
    COMMENT "Compiling ${arg_SOURCE} for the NPU"
    VERBATIM)
  add_custom_target(${name} ALL DEPENDS ${output})
  set_target_properties(${name} PROPERTIES ORK_BLOB ${output})
endfunction()

cmake_policy(POP)
