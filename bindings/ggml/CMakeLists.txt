# libggml-ork.so needs only ggml's headers. The program that loads it has ggml's functions.
set(ggml ${ORK_LLAMA_CPP}/ggml)
set(known_interface 3)

if(NOT EXISTS ${ggml}/src/ggml-backend-impl.h)
  message(FATAL_ERROR "ORK_LLAMA_CPP is '${ORK_LLAMA_CPP}', which is no llama.cpp source tree: "
    "it has no ggml/src/ggml-backend-impl.h")
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ggml}/CMakeLists.txt ${ggml}/src/ggml-backend-impl.h)

file(STRINGS ${ggml}/CMakeLists.txt lines REGEX "^set\\(GGML_VERSION_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" version "${lines}")
list(JOIN version . version)
file(STRINGS ${ggml}/src/ggml-backend-impl.h lines REGEX "#define GGML_BACKEND_API_VERSION ")
string(REGEX MATCH "[0-9]+" interface "${lines}")
if(NOT interface STREQUAL known_interface)
  message(FATAL_ERROR "The ggml ${version} in '${ORK_LLAMA_CPP}' has GGML_BACKEND_API_VERSION '${interface}', but "
    "libggml-ork is written for version ${known_interface}. ./bootstrap llama-cpp fetches a llama.cpp that suits it.")
endif()

# It holds the compiler and the runtime, so that it is one file that works wherever it lies.
add_library(ggml-ork MODULE
  backend.c
  buffer.c
  cache.c
  compatibility.c
  compiled.c
  cost.c
  device.c
  keys.c
  npu.c
  operation.c
  residents.c
  rows.c
  settings.c
  splits.c
  subgraph.c
  translate.c
)
target_include_directories(ggml-ork SYSTEM PRIVATE ${ggml}/include ${ggml}/src)
target_compile_definitions(ggml-ork PRIVATE GGML_SHARED XXH_INLINE_ALL BUILT_FOR_GGML="${version}")
# A function of the interface that has changed its arguments stops the build, by name.
target_compile_options(ggml-ork PRIVATE -Werror=incompatible-pointer-types -Werror=implicit-function-declaration)
target_link_libraries(ggml-ork PRIVATE ork_compiler_static ork_sim_static PkgConfig::JANSSON ${CMAKE_DL_LIBS})
target_link_options(ggml-ork PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
if(ORK_INSTALL)
  include(GNUInstallDirs)
  install(TARGETS ggml-ork LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
