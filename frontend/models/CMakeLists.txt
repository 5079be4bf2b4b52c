# Every file under families/ is built into the compiler, so a new family needs no line here.
file(GLOB_RECURSE family_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/families
  families/*.ork families/*.map)
set(rows "")
foreach(name IN LISTS family_files)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS families/${name})
  file(READ families/${name} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(APPEND rows "    {\"${name}\", (const char[]){${bytes}0}},\n")
endforeach()
configure_file(family_files.c.in family_files.c @ONLY)

add_library(ork_import STATIC
  ${CMAKE_CURRENT_BINARY_DIR}/family_files.c
  family.c
  fill_source.c
  from_folder.c
  from_gguf.c
  import.c
  map.c
  map_keys.c
  map_rope.c
  map_tensors.c
  model.c
  pooling.c
)
target_link_libraries(ork_import PUBLIC ork_frontend)
