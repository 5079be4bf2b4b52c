# The compiler tokenises too, so only a build of the runtime alone can do without these.
if(NOT ORK_RUNTIME_ONLY)
  set(need REQUIRED)
endif()
pkg_check_modules(TEXT_LIBRARIES ${need} IMPORTED_TARGET GLOBAL libpcre2-8 libutf8proc)
if(NOT TEXT_LIBRARIES_FOUND)
  message(STATUS "libork-text is left out, since it needs PCRE2 and utf8proc")
  return()
endif()

add_library(ork_text_objects OBJECT
  added_tokens.c
  detokenize.c
  drafter.c
  generate.c
  match.c
  merge.c
  normalise.c
  pattern.c
  pre_tokenize.c
  prefix_file.c
  sample.c
  session.c
  tokenize.c
  utf8.c
  vocabulary.c
  vocabulary_check.c
  word_piece.c
)
target_link_libraries(ork_text_objects PRIVATE PkgConfig::TEXT_LIBRARIES)

# ork_text_static shows its insides; cmake/Install.cmake makes the public libork-text.a from it.
add_library(ork_text_static STATIC $<TARGET_OBJECTS:ork_text_objects>)
target_link_libraries(ork_text_static PUBLIC ork_static PkgConfig::TEXT_LIBRARIES m)

add_library(ork_text_shared SHARED $<TARGET_OBJECTS:ork_text_objects>)
target_link_libraries(ork_text_shared PUBLIC ork_shared PRIVATE PkgConfig::TEXT_LIBRARIES m)
set_target_properties(ork_text_shared PROPERTIES
  OUTPUT_NAME ork-text VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
