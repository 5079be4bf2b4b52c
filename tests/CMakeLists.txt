function(leave_out tests packages)
  if(ORK_REQUIRE_TESTS)
    message(FATAL_ERROR "The ${tests} tests need ${packages}")
  endif()
  message(NOTICE "The ${tests} tests are left out: they need ${packages}, which ./bootstrap test installs")
endfunction()

set(ORK_SHARED ${PROJECT_SOURCE_DIR}/../shared CACHE PATH "Traces, models and sample files; tests skip without them")

# ork_unit_test(NAME LIBRARY...) builds and runs unit/test_NAME.c.
function(ork_unit_test name)
  add_executable(test_${name} ${PROJECT_SOURCE_DIR}/tests/unit/test_${name}.c)
  target_link_libraries(test_${name} PRIVATE ${ARGN} PkgConfig::CMOCKA)
  target_compile_definitions(test_${name} PRIVATE ORK_SHARED="${ORK_SHARED}" ORK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME unit.${name} COMMAND test_${name})
endfunction()

# ork_fuzz_target(NAME LIBRARY...) builds fuzz/fuzz_NAME.c and replays fuzz/corpus/NAME/ through it.
# With ORK_FUZZ the same program, tests/fuzz_NAME in the build folder, is a libFuzzer fuzzer.
function(ork_fuzz_target name)
  set(folder ${PROJECT_SOURCE_DIR}/tests/fuzz)
  add_executable(fuzz_${name} ${folder}/fuzz_${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  target_compile_definitions(fuzz_${name} PRIVATE ORK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(fuzz_${name} PRIVATE -include ${folder}/fuzz.h)
  if(ORK_FUZZ)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    add_test(NAME fuzz.${name} COMMAND fuzz_${name} -runs=0 ${folder}/corpus/${name})
  else()
    target_sources(fuzz_${name} PRIVATE ${folder}/replay.c)
    add_test(NAME fuzz.${name} COMMAND fuzz_${name} ${folder}/corpus/${name})
  endif()
endfunction()

pkg_check_modules(CMOCKA QUIET IMPORTED_TARGET cmocka)
if(CMOCKA_FOUND)
  # Each part of the product lists its own unit tests.
  file(GLOB parts CONFIGURE_DEPENDS unit/*.cmake)
  foreach(part ${parts})
    include(${part})
  endforeach()
else()
  leave_out(unit cmocka)
endif()

if(TARGET ggml-ork)
  add_subdirectory(e2e/llama_cpp)
endif()

# The other tests start the built commands themselves, which only a native build allows.
if(CMAKE_CROSSCOMPILING)
  return()
endif()
# Debian's packages serve the system's interpreter, which may not be the first on PATH.
find_program(ORK_PYTHON python3 HINTS /usr/bin)
execute_process(COMMAND ${ORK_PYTHON} -c "import numpy, pytest, yaml" RESULT_VARIABLE python_lacks ERROR_QUIET)
if(python_lacks)
  leave_out(end-to-end "Python with pytest, NumPy and PyYAML")
  return()
endif()

# The plain build checks the results of every shape. The sanitizers look for faults that neighbouring shapes share.
if(ORK_SANITIZE)
  set(sweep_option --sweep-step=4)
endif()
file(GLOB scripts CONFIGURE_DEPENDS e2e/test_*.py)
foreach(script ${scripts})
  get_filename_component(name ${script} NAME_WE)
  string(REGEX REPLACE "^test_" "" name ${name})
  add_test(NAME e2e.${name} COMMAND ${ORK_PYTHON} -B -m pytest -q -rs -p no:cacheprovider ${script}
    --build=${PROJECT_BINARY_DIR} --shared=${ORK_SHARED} ${sweep_option})
endforeach()
# By far the longest, so it starts first.
set_tests_properties(e2e.library PROPERTIES COST 1000)

# The Python package's tests need libraries from PyPI. Python itself is not built with the sanitizers.
set(ORK_PACKAGE_PYTHON "" CACHE FILEPATH "A Python that has tests/e2e/python/requirements.txt")
if(ORK_PACKAGE_PYTHON AND NOT ORK_SANITIZE AND NOT ORK_SANITIZE_THREADS)
  file(GLOB scripts CONFIGURE_DEPENDS e2e/python/test_*.py)
  foreach(script ${scripts})
    get_filename_component(name ${script} NAME_WE)
    string(REGEX REPLACE "^test_" "" name ${name})
    add_test(NAME python.${name} COMMAND ${ORK_PACKAGE_PYTHON} -m pytest -q -rs -p no:cacheprovider ${script}
      --confcutdir=${CMAKE_CURRENT_SOURCE_DIR}/e2e --build=${PROJECT_BINARY_DIR} --shared=${ORK_SHARED})
    set_tests_properties(python.${name} PROPERTIES
      ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;PYTHONDONTWRITEBYTECODE=1;OPENBLAS_NUM_THREADS=1")
  endforeach()
endif()
