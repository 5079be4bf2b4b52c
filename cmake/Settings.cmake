# Options, compiler flags, and the helpers that every folder's CMakeLists.txt uses.

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(ORK_IS_TOP ON)
else()
  set(ORK_IS_TOP OFF)
endif()

option(ORK_RUNTIME_ONLY "Build only the libraries, which need no flex, bison or libyaml" OFF)
option(ORK_BUILD_TESTS "Build the tests and benchmarks" ${ORK_IS_TOP})
option(ORK_BUILD_EXAMPLES "Build the examples" ${ORK_IS_TOP})
option(ORK_WERROR "Treat warnings as errors" OFF)
option(ORK_SANITIZE "Build with ASan and UBSan" OFF)

if(ORK_IS_TOP AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/runtime/include)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 ORK_VERSION="${PROJECT_VERSION}")
# No fused multiply-adds behind our back: a blob is the same bytes on every machine.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -ffp-contract=off -fno-math-errno)
if(ORK_WERROR)
  add_compile_options(-Werror)
endif()
if(ORK_SANITIZE)
  add_compile_definitions(ORK_SANITIZED)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
