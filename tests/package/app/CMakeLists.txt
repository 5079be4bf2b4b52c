# An application's build, as .ci/packages tries it: against an installed orkc, or fetching the repository.
cmake_minimum_required(VERSION 3.20)
project(app C)

if(FETCH_FROM)
  include(FetchContent)
  FetchContent_Declare(ork GIT_REPOSITORY ${FETCH_FROM} GIT_TAG ${FETCH_TAG})
  FetchContent_MakeAvailable(ork)
else()
  find_package(ork 0.1 REQUIRED)
endif()

ork_add_blob(layer SOURCE layer.ork DEFINES ROWS=1 OPTIONS --cores 1)
ork_add_blob(moved SOURCE layer.ork WEIGHTS other.npy OUTPUT blobs/moved.bin)
add_executable(app main.c)
target_link_libraries(app PRIVATE ork::ork ork::sim)

# An installation of the runtime alone has no compiler.
if(TARGET ork::compiler)
  add_executable(compile compile.c)
  target_link_libraries(compile PRIVATE ork::compiler ork::ork ork::sim)
endif()

# Nor has it libork-text, if it was built without PCRE2 and utf8proc.
if(TARGET ork::text)
  add_executable(text text.c)
  target_link_libraries(text PRIVATE ork::text)
endif()
