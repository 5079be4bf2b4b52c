pkg_check_modules(PCRE2 IMPORTED_TARGET libpcre2-8)
if(NOT PCRE2_FOUND)
  message(STATUS "PCRE2 was not found, so the example 'generate' is left out")
  return()
endif()

add_executable(generate byte_level.c ending.c generate.c merge.c sentencepiece.c support.c tokenizer.c vocabulary.c)
target_link_libraries(generate PRIVATE ork_sim_static ork_static PkgConfig::PCRE2 m)

pkg_check_modules(UTF8PROC IMPORTED_TARGET libutf8proc)
if(UTF8PROC_FOUND)
  target_compile_definitions(generate PRIVATE HAVE_UTF8PROC)
  target_link_libraries(generate PRIVATE PkgConfig::UTF8PROC)
endif()
